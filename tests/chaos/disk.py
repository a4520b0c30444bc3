"""A node's own small file system, and the means to fill it."""

import errno
import os

from chaos.system import Failure, execute

BLOCK = 4096
RESERVE_BYTES = 32 << 20


class Disk:
    def __init__(self, root, size_bytes):
        self.root, self.filler = root, root / "filler"
        root.mkdir()
        image = root.with_suffix(".image")
        with image.open("wb") as file:
            file.truncate(size_bytes)
        # No blocks are kept for root, since the node would get them.
        execute("mkfs.ext4", "-q", "-m", 0, "-b", BLOCK, image)
        try:
            execute("mount", "-o", "loop,noinit_itable", image, root)
            self.is_ext4 = True
        except Failure:
            execute("mount", "-t", "tmpfs", "-o", f"size={size_bytes}", "chaos", root)
            self.is_ext4 = False

    def free_bytes(self):
        space = os.statvfs(self.root)
        return space.f_bavail * space.f_frsize

    def fill(self, leaving_bytes):
        with self.filler.open("ab") as file:
            step = self.free_bytes()
            while (step := min(step, self.free_bytes() - leaving_bytes)) >= BLOCK:
                try:
                    os.posix_fallocate(file.fileno(), os.fstat(file.fileno()).st_size, step)
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    step = step // 2 // BLOCK * BLOCK

    def free(self):
        self.filler.unlink()
