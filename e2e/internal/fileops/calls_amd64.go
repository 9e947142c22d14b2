package fileops

import "golang.org/x/sys/unix"

const architecture = unix.AUDIT_ARCH_X86_64

const (
	writes  = Changes | NeedsBytes
	alters  = Changes | NeedsPermission
	renames = alters | NeedsBytes // the directory may have to grow
	creates = alters | NeedsInode
)

// close is left out: it frees the descriptor even when it fails, which a
// filter cannot imitate.
var systemCalls = map[int32]systemCall{
	unix.SYS_OPENAT:        {"open", creates | NeedsDescriptor, 0, 1}, // see kindOf
	unix.SYS_FCNTL:         {"fcntl", 0, 0, none},                     // likewise
	unix.SYS_DUP:           {"dup", NeedsDescriptor, none, none},
	unix.SYS_PIPE2:         {"pipe", NeedsDescriptor, none, none},
	unix.SYS_SOCKETPAIR:    {"socketpair", NeedsDescriptor, none, none},
	unix.SYS_PIDFD_OPEN:    {"pidfd_open", NeedsDescriptor, none, none},
	unix.SYS_INOTIFY_INIT1: {"inotify_init", NeedsDescriptor, none, none},

	unix.SYS_NEWFSTATAT: {"stat", NeedsPermission, 0, 1},
	unix.SYS_STATX:      {"statx", NeedsPermission, 0, 1},
	unix.SYS_STATFS:     {"statfs", NeedsPermission, none, 0},
	unix.SYS_READLINKAT: {"readlink", NeedsPermission, 0, 1},
	unix.SYS_FACCESSAT:  {"access", NeedsPermission, 0, 1},
	unix.SYS_FACCESSAT2: {"access", NeedsPermission, 0, 1},

	unix.SYS_READ:       {"read", 0, 0, none},
	unix.SYS_PREAD64:    {"read", 0, 0, none},
	unix.SYS_GETDENTS64: {"readdir", 0, 0, none},
	unix.SYS_FSTAT:      {"fstat", 0, 0, none},
	unix.SYS_FSTATFS:    {"fstatfs", 0, 0, none},
	unix.SYS_FLOCK:      {"flock", 0, 0, none},

	unix.SYS_WRITE:           {"write", writes, 0, none},
	unix.SYS_WRITEV:          {"write", writes, 0, none},
	unix.SYS_PWRITE64:        {"write", writes, 0, none},
	unix.SYS_SENDFILE:        {"sendfile", writes, 0, none},
	unix.SYS_COPY_FILE_RANGE: {"copy_file_range", writes, 2, none},
	unix.SYS_FALLOCATE:       {"fallocate", writes, 0, none},
	unix.SYS_FSYNC:           {"fsync", writes, 0, none},
	unix.SYS_FDATASYNC:       {"fdatasync", writes, 0, none},
	unix.SYS_SYNC_FILE_RANGE: {"sync_file_range", writes, 0, none},
	unix.SYS_SYNCFS:          {"syncfs", writes, 0, none},

	unix.SYS_MKDIR:     {"mkdir", creates, none, 0},
	unix.SYS_MKDIRAT:   {"mkdir", creates, 0, 1},
	unix.SYS_LINK:      {"link", creates, none, 1},
	unix.SYS_LINKAT:    {"link", creates, 2, 3},
	unix.SYS_SYMLINK:   {"symlink", creates, none, 1},
	unix.SYS_SYMLINKAT: {"symlink", creates, 1, 2},
	unix.SYS_RENAME:    {"rename", renames, none, 1},
	unix.SYS_RENAMEAT:  {"rename", renames, 2, 3},
	unix.SYS_RENAMEAT2: {"rename", renames, 2, 3},

	unix.SYS_UNLINK:    {"unlink", alters, none, 0},
	unix.SYS_UNLINKAT:  {"unlink", alters, 0, 1},
	unix.SYS_RMDIR:     {"rmdir", alters, none, 0},
	unix.SYS_TRUNCATE:  {"truncate", alters, none, 0},
	unix.SYS_FTRUNCATE: {"truncate", Changes, 0, none},
	unix.SYS_CHMOD:     {"chmod", alters, none, 0},
	unix.SYS_FCHMOD:    {"chmod", Changes, 0, none},
	unix.SYS_FCHMODAT:  {"chmod", alters, 0, 1},
	unix.SYS_FCHMODAT2: {"chmod", alters, 0, 1},
	unix.SYS_FCHOWN:    {"chown", Changes, 0, none},
	unix.SYS_FCHOWNAT:  {"chown", alters, 0, 1},
	unix.SYS_UTIMENSAT: {"utimes", alters, 0, 1},
}
