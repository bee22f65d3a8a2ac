# For courier.sh, where a program for each block or file would be slow. It imports little, to start quickly.
import posix
import sys


def sums(size: int, start: int, end: int) -> None:
    from hashlib import sha256

    file = sys.stdin.buffer
    file.seek(start)
    for at in range(start, end, size):
        digest = sha256(file.read(min(size, end - at))).hexdigest()
        print(digest[:32], flush=at % (8 << 20) == 0)


def make(hidden: bytes, name: bytes, mode: int, time: int, content: memoryview) -> bool:
    file = posix.open(hidden, posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL, 0o600)
    try:
        try:
            is_whole = posix.write(file, content) == len(content)
            posix.fchmod(file, mode)
            posix.utime(file, (time, time))
        finally:
            posix.close(file)
        # The client may have given up long ago, and a later run have made the file.
        if is_whole and not posix.access(name, posix.F_OK, follow_symlinks=False):
            posix.rename(hidden, name)
            return True
    except OSError:
        pass
    posix.unlink(hidden)
    return False


def place(size: int, table: int, is_packed: int) -> None:
    data, at = memoryview(bytearray(size)), 0
    while at < size:
        at += posix.readv(0, [data[at:]]) or sys.exit(1)
    if is_packed:
        import zlib

        data = memoryview(zlib.decompress(data, 31))
    fields, at, made = iter(bytes(data[len(data) - table :]).split(b"\0")), 0, []
    for hidden, name, mode, time, length in zip(*[fields] * 5):
        start, at = at, at + int(length)
        try:
            made.append(make(hidden, name, int(mode), int(time), data[start:at]))
        except OSError:
            made.append(False)
    print("".join("+" if it else "-" for it in made))


globals()[sys.argv[1]](*map(int, sys.argv[2:]))
