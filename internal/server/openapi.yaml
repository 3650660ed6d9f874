openapi: 3.0.3
info:
  title: lockd
  version: "1"
  description: |
    Locks that free themselves when their holder dies. A call that carries the lease's secret is safe to repeat.

    Errors are RFC 9457 problems. An unknown route, field or query parameter gives 400, a request that a web page
    could forge 403, a JSON body over 64 KiB 413, a store that cannot answer 503, and one that is full 507.
    Under access control a missing or bad credential gives 401, and a missing role 403. A call past the limit on
    failed logins or on open calls gives 429, with Retry-After.
    OpenAPI 3.0 has no place for Terraform's methods LOCK and UNLOCK, so they are under `x-lock` and `x-unlock`.
  license: {name: MIT}
servers:
  - url: http://127.0.0.1:7420
security: [{}, token: [], password: [], leaseSecret: []]
tags:
  - {name: Leases, description: "These calls take, keep and show leases."}
  - {name: History, description: "These calls list the leases that have ended, and acknowledge unclean endings."}
  - {name: Interventions, description: "These calls let a person keep runs out, or stop them."}
  - {name: State, description: "These calls work on the state that lockd stores, and on backups."}
  - name: Terraform
    description: These calls are Terraform's `http` backend. They use the same lock as `/v1/locks/NAME`.
  - {name: Daemon, description: "These calls describe the daemon and the caller, and serve the web page."}
paths:
  /v1/locks/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: acquire
      tags: [Leases]
      summary: Acquire a lease
      description: Repeating the call with the same secret renews the lease, or keeps the caller's place in the queue.
      parameters: [$ref: "#/components/parameters/optionalSecret"]
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Request"}}}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        "409": {description: "The name is frozen; see `freeze`.", content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}}
        "410": {$ref: "#/components/responses/Gone"}
        "423": {$ref: "#/components/responses/Held"}
        "429": {$ref: "#/components/responses/Crowded"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: renew
      tags: [Leases]
      summary: Renew a lease for a whole TTL
      parameters: [$ref: "#/components/parameters/secret"]
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "410": {$ref: "#/components/responses/Gone"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: release
      tags: [Leases]
      summary: Release a lease, or leave the queue
      parameters: [$ref: "#/components/parameters/secret"]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                end: {type: string, enum: [released, crashed, timed_out], default: released}
                exit_code: {type: integer, description: An apply is clean only with 0. 137 means that the run was killed.}
                operation: {type: string, maxLength: 64, description: What the run turned out to do. It replaces the lease's.}
                detail: {type: string, maxLength: 1024, description: "What went wrong, for history and for the next holder."}
                applied:
                  type: boolean
                  description: Whether the run's last apply ended cleanly. Without it, the operation and the exit code decide.
                kept_lock:
                  type: boolean
                  description: The run held its backend's own lock throughout, so this report corrects an expiry of its lease.
      responses:
        "204":
          description: The secret holds nothing now.
          headers:
            Lease-End:
              description: How the lease ended, by this call or before it, if the name knows the secret.
              schema: {$ref: "#/components/schemas/End"}
        default: {$ref: "#/components/responses/Problem"}
    get:
      operationId: show
      tags: [Leases]
      summary: Show a name's holders and queue, or wait until they change
      parameters:
        - {name: wait, in: query, description: Block for up to this long until the name changes., schema: {$ref: "#/components/schemas/Duration"}}
        - {name: revision, in: query, description: The revision to wait for a change from; by default the present one., schema: {type: integer}}
      responses:
        "200":
          description: The name.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/locks:
    get:
      operationId: list
      tags: [Leases]
      summary: List the names that are held or waited for
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/Locks"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/names:
    get:
      operationId: names
      tags: [Leases]
      summary: List the names that are in use, or have state or history
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page, in byte order.
          content:
            application/json:
              schema:
                type: object
                required: [names, next]
                properties:
                  names: {type: array, items: {type: string}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/history/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: history
      tags: [History]
      summary: List a name's ended leases
      parameters:
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/History"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/history:
    get:
      operationId: endings
      tags: [History]
      summary: List the ended leases of all names that the caller may read
      description: The newest come first. A page may be short, or empty, and still have a `next`.
      parameters:
        - {name: since, in: query, description: "A time, or a duration before now.", schema: {type: string}}
        - {name: unclean, in: query, description: Only runs that may have left unrecorded work., schema: {type: boolean}}
        - {name: prefix, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/History"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/unclean:
    get:
      operationId: unclean
      tags: [History]
      summary: List the names that have an unclean ending, which is shown as `previous`
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200": {$ref: "#/components/responses/Locks"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/ack/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: acknowledge
      tags: [History]
      summary: Clear a name's unclean ending, and record who did so and why
      description: |
        It needs a `reason`. With `id` it clears only that lease's ending, and is safe to repeat.
        The answer lists the ending, or none if there was none.
      requestBody: {$ref: "#/components/requestBodies/Intervention"}
      responses:
        "200": {$ref: "#/components/responses/History"}
        "409": {$ref: "#/components/responses/Problem"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/freezes:
    get:
      operationId: freezes
      tags: [Interventions]
      summary: List the freezes in force
      responses:
        "200": {$ref: "#/components/responses/Freezes"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/freeze:
    post:
      operationId: freeze
      tags: [Interventions]
      summary: Grant no new apply on any name that matches a pattern
      description: It replaces the freeze of the same pattern, and needs the role admin on every name that the pattern matches.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pattern, for, reason]
              properties:
                pattern: {type: string, maxLength: 256}
                for: {$ref: "#/components/schemas/Duration"}
                who: {type: string, maxLength: 256}
                reason: {type: string, maxLength: 1024}
      responses:
        "200":
          description: The freeze.
          content: {application/json: {schema: {$ref: "#/components/schemas/Freeze"}}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/thaw:
    post:
      operationId: thaw
      tags: [Interventions]
      summary: End the freeze that has exactly this pattern
      description: The answer lists that freeze, or none if there was none.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pattern]
              properties:
                pattern: {type: string, maxLength: 256}
                who: {type: string, maxLength: 256}
                reason: {type: string, maxLength: 1024}
      responses:
        "200": {$ref: "#/components/responses/Freezes"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/hold/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: hold
      tags: [Interventions]
      summary: Keep runs out for a set time
      parameters: [$ref: "#/components/parameters/optionalSecret"]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [for]
              properties:
                for: {$ref: "#/components/schemas/Duration"}
                wait: {$ref: "#/components/schemas/Duration"}
                who: {type: string, maxLength: 256}
                reason: {type: string, maxLength: 1024}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        "423": {$ref: "#/components/responses/Held"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/note/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: note
      tags: [Leases]
      summary: Leave a note in your lease, which history keeps for later holders
      parameters: [$ref: "#/components/parameters/secret"]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                note: {type: string, description: At most 1 KiB. It replaces the last one.}
      responses:
        "200": {$ref: "#/components/responses/Lease"}
        "410": {$ref: "#/components/responses/Gone"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/unhold/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: unhold
      tags: [Interventions]
      summary: End a hold, but never a run's lease
      description: Only the identity that made the hold, or an admin, may do this.
      requestBody: {$ref: "#/components/requestBodies/Intervention"}
      responses:
        "200": {$ref: "#/components/responses/Affected"}
        "409": {$ref: "#/components/responses/Held"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/cancel/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: cancel
      tags: [Interventions]
      summary: Ask holders to stop gently
      description: They keep their leases until they have stopped. A holder with no witness cannot be reached.
      requestBody: {$ref: "#/components/requestBodies/Intervention"}
      responses:
        "200": {$ref: "#/components/responses/Affected"}
        "409": {$ref: "#/components/responses/Held"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/revoke/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: revoke
      tags: [Interventions]
      summary: End leases at once, whatever their holders are doing
      description: Give `id` to make the call safe to repeat.
      requestBody: {$ref: "#/components/requestBodies/Intervention"}
      responses:
        "200": {$ref: "#/components/responses/Affected"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/policy/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: policy
      tags: [Leases]
      summary: Show the policy in force for a name
      responses:
        "200":
          description: One setting for each key of a policy.
          content:
            application/json:
              schema:
                type: object
                required: [ttl, soft_timeout, timeout, unwatched_ttl, on_crash, on_loss, share_plans, keep_versions]
                additionalProperties:
                  type: object
                  required: [value]
                  properties:
                    value: {oneOf: [type: string, type: boolean, type: integer]}
                    source: {type: string, description: The file and line that set it; absent for a default.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/versions/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: versions
      tags: [State]
      summary: List the kept versions of a name's state
      parameters:
        - {name: limit, in: query, description: Only this many of the newest., schema: {type: integer}}
      responses:
        "200":
          description: The versions, newest first.
          content:
            application/json:
              schema:
                type: object
                required: [current, versions]
                properties:
                  current: {type: integer, description: "The version that is the state, or 0 if there is none."}
                  versions: {type: array, items: {$ref: "#/components/schemas/Version"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/state/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: readVersion
      tags: [State]
      summary: Read a version of a name's state, refused or not
      parameters:
        - {name: version, in: query, description: By default the current one., schema: {type: integer}}
      responses:
        "200": {$ref: "#/components/responses/State"}
        "404": {$ref: "#/components/responses/NoState"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/states:
    get:
      operationId: states
      tags: [State]
      summary: List the names that have versions, as far as the caller may read them
      parameters:
        - {name: prefix, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/after"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A page, in byte order.
          content:
            application/json:
              schema:
                type: object
                required: [states, next]
                properties:
                  next: {$ref: "#/components/schemas/Next"}
                  states:
                    type: array
                    items:
                      type: object
                      required: [name, versions, keys]
                      properties:
                        name: {type: string}
                        current: {$ref: "#/components/schemas/Version"}
                        versions: {type: integer, description: How many are kept.}
                        keys: {type: array, items: {type: string}, description: "The IDs of their keys; `none` for no encryption."}
        default: {$ref: "#/components/responses/Problem"}
  /v1/restore/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: restoreVersion
      tags: [State]
      summary: Write a copy of an earlier version as the new state
      description: It is fenced like any other write. Take the lease first, and send its secret.
      parameters:
        - {name: version, in: query, required: true, schema: {type: integer, minimum: 1}}
        - {name: Lease-Secret, in: header, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Stored"}
        "404": {$ref: "#/components/responses/NoState"}
        "409": {$ref: "#/components/responses/Refused"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/rekey/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: rekey
      tags: [State]
      summary: Encrypt a name's versions with the daemon's first key, and move them to its S3 bucket if it has one
      responses:
        "200":
          description: All of them now use that key and that bucket.
          content:
            application/json:
              schema:
                type: object
                required: [rekeyed]
                properties:
                  rekeyed: {type: integer, description: How many had to be rewritten.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/purge/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: purge
      tags: [State]
      summary: Remove old versions of a state for good, but never the current one
      parameters:
        - {name: version, in: query, description: Remove only this version., schema: {type: integer, minimum: 1}}
        - {name: keep, in: query, description: Keep this many of the old versions., schema: {type: integer, minimum: 0}}
        - name: refused
          in: query
          description: Also remove the refused writes that came after the last accepted one.
          schema: {type: boolean}
      responses:
        "200":
          description: What was removed.
          content:
            application/json:
              schema:
                type: object
                required: [versions, bytes]
                properties: {versions: {type: integer}, bytes: {type: integer}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/failure/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: lastFailure
      tags: [State]
      security: []
      summary: Say why this daemon last failed a call to `/tf/NAME` that carried this secret
      parameters:
        - {name: Lease-Secret, in: header, schema: {type: string}}
      responses:
        "200":
          description: The last 5xx, 429 or 413, or an empty object. It is kept only in this daemon's memory.
          content:
            application/json:
              schema:
                type: object
                properties:
                  method: {type: string}
                  status: {type: integer}
                  detail: {type: string}
                  at: {type: string, format: date-time}
        default: {$ref: "#/components/responses/Problem"}
  /v1/backup:
    get:
      operationId: backup
      tags: [State]
      summary: Back up every name, each as of one moment
      parameters:
        - {name: damaged, in: query, description: Leave out the content of damaged versions., schema: {type: string, enum: [skip]}}
      responses:
        "200":
          description: The backup. If it fails midway, the connection is closed before the body's end.
          content: {application/x-tar: {}}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: restore
      tags: [State]
      summary: Fill an empty store from a backup
      description: From the start of a restore until one has succeeded, every other call that needs the store gives 503.
      requestBody:
        required: true
        content: {application/x-tar: {schema: {type: string, format: binary}}}
      responses:
        "204": {description: Restored.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/daemon:
    get:
      operationId: daemon
      tags: [Daemon]
      summary: Give this daemon's version and the ID of its store
      responses:
        "200":
          description: The daemon.
          content:
            application/json:
              schema:
                type: object
                required: [version, store_id, watches_processes]
                properties:
                  version: {type: string}
                  store_id: {type: string, description: The same for all daemons that grant the same leases.}
                  watches_processes: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
  /v1/access:
    get:
      operationId: access
      tags: [Daemon]
      summary: Say who the caller is
      responses:
        "200":
          description: The caller.
          content:
            application/json:
              schema:
                type: object
                required: [access_control, identity]
                properties:
                  access_control: {type: boolean}
                  identity: {type: string, description: "The names of the access entries that admit the caller, joined by +."}
        default: {$ref: "#/components/responses/Problem"}
  /v1/access/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: role
      tags: [Daemon]
      summary: Say what the caller may do with a name
      responses:
        "200":
          description: The caller's role, which is admin with no access control.
          content:
            application/json:
              schema:
                type: object
                required: [role]
                properties:
                  role: {type: string, enum: [none, read, write, admin]}
        default: {$ref: "#/components/responses/Problem"}
  /tf/{name}:
    description: |
      Terraform's http backend, on the same lock as /v1/locks/{name}. The Basic password, or Lease-Secret,
      may carry the secret of a lease that the caller runs under.

      POST, PUT, PATCH and DELETE may stand for LOCK and UNLOCK, and PUT and PATCH for POST: a body that is a LockInfo
      is never stored, and never deletes. DELETE cannot lock.
    parameters:
      - $ref: "#/components/parameters/name"
      - {name: ID, in: query, description: "Terraform's own lock ID, on a write.", schema: {type: string}}
      - {name: wait, in: query, description: LOCK queues for up to this long., schema: {$ref: "#/components/schemas/Duration"}}
      - {name: ttl, in: query, description: The TTL of a watched LOCK., schema: {$ref: "#/components/schemas/Duration"}}
    get:
      operationId: terraformRead
      tags: [Terraform]
      summary: Read the state
      responses:
        "200": {$ref: "#/components/responses/State"}
        "404": {$ref: "#/components/responses/NoState"}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: terraformWrite
      tags: [Terraform]
      summary: Write the state, unless the writer lacks the lock
      parameters:
        - {name: Content-MD5, in: header, description: Checked if given., schema: {type: string, format: byte}}
      requestBody:
        required: true
        content: {"*/*": {schema: {type: string, format: binary}}}
      responses:
        "200": {$ref: "#/components/responses/Stored"}
        "409": {$ref: "#/components/responses/Refused"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: terraformDelete
      tags: [Terraform]
      summary: Delete the state and keep its versions, unless the caller lacks the lock
      responses:
        "200": {description: There is no state now.}
        "409": {$ref: "#/components/responses/Held"}
        default: {$ref: "#/components/responses/Problem"}
    x-lock:
      tags: [Terraform]
      summary: Take the lock
      description: The body is Terraform's LockInfo, whose ID is the secret. The query may have `wait` and `ttl`.
      responses:
        "200": {description: The lease.}
        "410": {description: "The lease with this ID, or the run's lease, has ended."}
        "423": {description: "A LockInfo with the holder's public id, and an explanation in Info."}
    x-unlock:
      tags: [Terraform]
      summary: Release the lock
      description: >
        The lock's own ID is enough for that, with no role. An empty body, or a lease's public id as ID, makes it
        a force-unlock, which needs the role.
      responses:
        "200": {description: "Released, now or before."}
        "409": {description: "A LockInfo: the holder is alive or a hold, or the ID is unknown."}
  /healthz:
    get:
      operationId: healthy
      tags: [Daemon]
      security: []
      summary: Succeed while the process runs, without touching the store
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      operationId: ready
      tags: [Daemon]
      security: []
      summary: Succeed while the store answers
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      operationId: metrics
      tags: [Daemon]
      security: []
      summary: Serve the Prometheus metrics
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /openapi.yaml:
    get:
      operationId: openapi
      tags: [Daemon]
      security: []
      summary: Serve the OpenAPI description
      responses:
        "200": {description: This file.}
  /:
    get:
      operationId: index
      tags: [Daemon]
      security: []
      summary: Serve the web page
      responses:
        "200": {description: The page.}
  /ui/{file}:
    parameters: [{name: file, in: path, required: true, schema: {type: string}}]
    get:
      operationId: pageFile
      tags: [Daemon]
      security: []
      summary: Serve a static file of the web page
      responses:
        "200": {description: The file.}
        default: {description: There is no such file.}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "A token from `lockd token`, or an OIDC ID token."}
    password: {type: http, scheme: basic, description: "A token, or a lease's secret, as the password. The user name is ignored."}
    leaseSecret:
      type: apiKey
      in: header
      name: Lease-Secret
      description: A live secret renews, releases, reads and writes its name's state, and reads what its acquirer could.
  parameters:
    name:
      name: name
      in: path
      required: true
      description: 1 to 256 bytes of UTF-8 in segments separated by slashes, which need no escaping.
      schema: {type: string}
    secret:
      name: Lease-Secret
      in: header
      required: true
      schema: {type: string, minLength: 16, maxLength: 256}
    optionalSecret:
      name: Lease-Secret
      in: header
      description: A fresh random secret makes the call safe to repeat. Without one the daemon picks it.
      schema: {type: string, minLength: 16, maxLength: 256}
    after: {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, default: 100, maximum: 1000}}
  requestBodies:
    Intervention:
      content:
        application/json:
          schema:
            type: object
            additionalProperties: false
            properties:
              id: {type: string, description: One lease; by default all that the name has.}
              who: {type: string, maxLength: 256}
              reason: {type: string, maxLength: 1024}
  responses:
    Lease:
      description: The lease.
      content: {application/json: {schema: {$ref: "#/components/schemas/Lease"}}}
    Grant:
      description: The lease, with its secret.
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Lease"
              - type: object
                required: [secret]
                properties:
                  secret: {type: string}
                  previous: {$ref: "#/components/schemas/Ended"}
                  refused_version: {$ref: "#/components/schemas/RefusedVersion"}
    Locks:
      description: A page, in byte order.
      content:
        application/json:
          schema:
            type: object
            required: [locks, next]
            properties:
              locks: {type: array, items: {$ref: "#/components/schemas/Status"}}
              next: {$ref: "#/components/schemas/Next"}
    History:
      description: A page, newest first.
      content:
        application/json:
          schema:
            type: object
            required: [leases, next]
            properties:
              leases: {type: array, items: {$ref: "#/components/schemas/Ended"}}
              next: {$ref: "#/components/schemas/Next"}
    Freezes:
      description: Freezes, in the byte order of their patterns.
      content:
        application/json:
          schema:
            type: object
            required: [freezes]
            properties:
              freezes: {type: array, items: {$ref: "#/components/schemas/Freeze"}}
    Affected:
      description: The leases that the call affected, as they were before it; none if the name was free.
      content:
        application/json:
          schema:
            type: object
            required: [leases]
            properties:
              leases: {type: array, items: {$ref: "#/components/schemas/Lease"}}
    State:
      description: The bytes that were written. A read that fails midway falls short of Content-Length.
      headers: {State-Version: {schema: {type: integer}}}
      content: {application/json: {}}
    Stored:
      description: Stored.
      headers: {State-Version: {schema: {type: integer}}}
    Refused:
      description: Refused, and kept as the version that the problem names.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Text:
      description: Success.
      content: {text/plain: {schema: {type: string}}}
    Held:
      description: Other leases hold the name; see `holders`.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Gone:
      description: The secret's lease is over; see `end` and `lease`, if the name still knows it.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Crowded:
      description: The name's queue is full.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    NoState:
      description: There is no such state.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
    Problem:
      description: An error; `detail` names the cause.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}
  schemas:
    Duration: {type: string, example: 90s, description: "A number with a unit, as in 90s, 5 min, 1h 30m or 3d."}
    Next: {type: string, description: The `after` for the next page; empty on the last.}
    End: {type: string, enum: [released, crashed, expired, timed_out, revoked]}
    Request:
      type: object
      additionalProperties: false
      properties:
        ttl: {$ref: "#/components/schemas/Duration"}
        wait: {$ref: "#/components/schemas/Duration"}
        soft_timeout: {$ref: "#/components/schemas/Duration"}
        timeout: {$ref: "#/components/schemas/Duration"}
        shared: {type: boolean}
        pid: {type: integer, description: "A process of the caller's user, on the daemon's machine, to watch in place of a heartbeat."}
        who: {type: string, maxLength: 256}
        operation: {type: string, maxLength: 64, description: "Free text; `plan`, `apply` and `destroy` have a meaning."}
        reason: {type: string, maxLength: 1024}
        url: {type: string, maxLength: 1024}
    Lease:
      type: object
      required: [name, id, token, shared, witness, ttl, who, operation, reason, url, acquired_at, renewed_at, expires_at]
      properties:
        name: {type: string}
        id: {type: string, description: Public; it authorises nothing.}
        token: {type: integer, format: int64, description: The fencing number. It rises with every grant of the name.}
        shared: {type: boolean}
        witness: {type: string, enum: [process, heartbeat, none]}
        ttl: {$ref: "#/components/schemas/Duration"}
        who: {type: string}
        operation: {type: string}
        reason: {type: string}
        url: {type: string}
        identity: {type: string, description: The name under which the holder authenticated.}
        note: {type: string, description: What the holder wants its successors to know.}
        acquired_at: {type: string, format: date-time}
        renewed_at: {type: string, format: date-time}
        expires_at: {type: string, format: date-time, description: The earliest expiry.}
        unheard_since: {type: string, format: date-time, description: "When the daemon started, if the holder has shown no life since."}
        paused: {type: boolean, description: The watched process is suspended.}
        hold: {type: boolean}
        soft_deadline: {type: string, format: date-time, description: When `stop` will be set.}
        deadline: {type: string, format: date-time, description: When renewals will be refused.}
        stop:
          type: object
          description: Present once the holder has been asked to stop.
          properties:
            timed_out: {type: boolean}
            who: {type: string}
            reason: {type: string}
        inner:
          type: object
          description: The lock of a Terraform inside this run.
          properties:
            id: {type: string}
            operation: {type: string}
            watched: {type: boolean}
    Ended:
      allOf:
        - $ref: "#/components/schemas/Lease"
        - type: object
          required: [end, ended_at]
          properties:
            end: {$ref: "#/components/schemas/End"}
            ended_at: {type: string, format: date-time}
            detail: {type: string}
            exit_code: {type: integer}
            acknowledged:
              type: object
              required: [who, reason, at]
              properties:
                who: {type: string}
                identity: {type: string}
                reason: {type: string}
                at: {type: string, format: date-time}
    Freeze:
      type: object
      required: [pattern, who, reason, since, until]
      properties:
        pattern: {type: string}
        who: {type: string}
        identity: {type: string}
        reason: {type: string}
        since: {type: string, format: date-time}
        until: {type: string, format: date-time}
    Status:
      type: object
      required: [name, holders, waiters, revision]
      properties:
        name: {type: string}
        holders: {type: array, items: {$ref: "#/components/schemas/Lease"}}
        waiters:
          type: array
          description: In the order in which they will be served.
          items:
            type: object
            required: [id, shared, who, operation, since]
            properties:
              id: {type: string}
              shared: {type: boolean}
              who: {type: string}
              operation: {type: string}
              reason: {type: string, description: "Left out, with `url`, from the 33rd waiter on."}
              url: {type: string}
              since: {type: string, format: date-time}
              frozen: {type: boolean, description: "A freeze keeps it out, and others may pass it."}
        freeze: {$ref: "#/components/schemas/Freeze"}
        previous: {$ref: "#/components/schemas/Ended"}
        refused_version: {$ref: "#/components/schemas/RefusedVersion"}
        revision: {type: integer, format: int64}
    RefusedVersion: {type: integer, description: "Where the last refused write is kept, until an apply that began after it ends cleanly."}
    Version:
      type: object
      required: [version, written_at, size]
      properties:
        version: {type: integer}
        written_at: {type: string, format: date-time}
        size: {type: integer, format: int64}
        sha256: {type: string, description: Absent if the version is encrypted.}
        key: {type: string, description: The ID of the key that it is encrypted with.}
        module: {type: string, description: "The root module that wrote it, if `lockd run` knew."}
        restored_from: {type: integer, description: The version of which it is a copy.}
        who: {type: string}
        identity: {type: string}
        lease_id: {type: string}
        token: {type: integer, format: int64}
        refused: {type: string, description: Why the fence refused it.}
        deleted: {type: boolean}
    Problem:
      type: object
      required: [type, title, status, detail]
      properties:
        type: {type: string}
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        name: {type: string}
        holders: {type: array, items: {$ref: "#/components/schemas/Lease"}}
        queued: {type: integer, description: How many wait ahead of the request.}
        reason: {type: string}
        freeze: {$ref: "#/components/schemas/Freeze"}
        end: {$ref: "#/components/schemas/End"}
        lease: {$ref: "#/components/schemas/Ended"}
        version: {type: integer}
