package process

// UnmapProgramPages does nothing here.
func UnmapProgramPages() {}
