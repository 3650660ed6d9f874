# From the root of the checkout: docker build -f deploy/Dockerfile -t lockd:devel .
FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH VERSION=devel
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make install VERSION=$VERSION DESTDIR=/image PREFIX=/usr/local
RUN install -D -m 644 /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs/ca-certificates.crt \
 && install -D -m 644 LICENSE /image/usr/local/share/doc/lockd/LICENSE \
 && install -d -m 1777 /image/tmp \
 && install -d -o 65532 -g 65532 /image/var/lib/lockd \
 && echo 'lockd:x:65532:65532::/var/lib/lockd:' >/image/etc/passwd

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENV PATH=/usr/local/bin LOCKD_STORE=/var/lib/lockd
EXPOSE 7420
ENTRYPOINT ["lockd"]
CMD ["serve"]
