package disk

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestMounts(t *testing.T) {
	for fileSystem, named := range map[string]string{
		"ext4 /dev/vda rw": "",
		"tmpfs  rw":        "",
		"nfs4 server:/nolock rw,vers=4.2,hard,local_lock=none": "",
		"nfs server:/ rw,vers=3,local_lock=posix":              "",
		"fuse.glusterfs server:/ rw,user_id=0":                 "",
		"nfs server:/ rw,vers=3,hard,nolock,local_lock=all":    "nolock",
		"nfs server:/ rw,vers=3,local_lock=flock,addr=::1":     "local_lock=flock",
		"nfs4  rw,vers=4.2,local_lock=all":                     "local_lock=all",
		"cifs //server/share rw,vers=3.1.1,nobrl":              "nobrl",
		"lustre server:/fs rw,localflock":                      "localflock",
		"fuse.gcsfuse bucket rw,user_id=0":                     "fuse.gcsfuse",
		"fuse mountpoint-s3 rw":                                "fuse",
		"9p none rw,trans=fd":                                  "9p",
	} {
		table := "21 1 0:5 / /other rw - nfs a:/ rw,nolock\n" + `36 21 0:53 / /a\040-\040b rw,relatime shared:1 master:2 - ` + fileSystem + "\n"
		kind, options, found := findMount(table, unix.Mkdev(0, 53))
		require.True(t, found, fileSystem)
		if err := judgeMount(kind, options); named == "" {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, errors.ErrUnsupported, fileSystem)
			require.ErrorContains(t, err, named)
		}
	}
}
