"""`warplink.inspect`"""

from dataclasses import dataclass, field

from ._arguments import Inputs, PathLike, Words, files, options, scratch_folder
from ._diagnostics import Record, warn
from ._process import run
from ._table import Table, row


@dataclass(frozen=True)
class File:
    """A file that was read. `member` is its path in a wheel."""

    file: str
    member: str | None
    format: str
    size: int
    fatbins: int
    cubins: int
    ptx: int


@dataclass(frozen=True)
class Image:
    """The code for one architecture. `object` is its member in an archive."""

    file: str
    member: str | None
    object: str | None
    fatbin: int
    arch: str
    kind: str
    role: str
    ptx_version: str | None
    compression: str
    stored_size: int
    size: int
    extracted: str | None


@dataclass(frozen=True)
class Kernel:
    """A kernel in one image. Sizes are in bytes; PTX has none until it is compiled.

    `parameters` has the offset and the size of each parameter.
    """

    name: str
    symbol: str = field(repr=False)
    arch: str
    kind: str
    registers: int | None
    stack: int | None
    shared: int | None
    constant: int | None
    code: int | None
    file: str
    member: str | None
    parameters: tuple[tuple[int, int], ...] = field(default=(), repr=False)


@dataclass(frozen=True, repr=False)
class Inspection:
    """The device code in some files."""

    files: Table[File]
    images: Table[Image]
    kernels: Table[Kernel]

    def _tables(self) -> list[Table[File] | Table[Image] | Table[Kernel]]:
        return [self.files, *(table for table in (self.images, self.kernels) if table)]

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self._tables())


def kernel(image: Record, record: Record) -> Kernel:
    parameters = tuple((each["offset"], each["size"]) for each in record["parameters"])
    return row(Kernel, {**image, **record}, parameters=parameters)


def inspect(
    *inputs: Inputs,
    kernels: bool = True,
    filter: str | None = None,
    arch: Words | None = None,
    all: bool = False,
    extract: PathLike | None = None,
) -> Inspection:
    """Lists the images and kernels in files, wheels, folders or bytes, as `warplink inspect` does.

    `kernels=False` spares decompressing the images of a large library.
    """
    flags = options(kernels=kernels, filter=filter, arch=arch, all=all, extract=extract)
    with scratch_folder() as scratch:
        result = run(["inspect", *files(inputs, scratch), *flags], scratch=scratch).ok()
    warn(result.diagnostics)
    records = result.all("inspection")
    images = [{**record, **image} for record in records for image in record["images"]]
    return Inspection(
        Table(row(File, record) for record in records),
        Table(row(Image, image) for image in images),
        Table(kernel(image, each) for image in images for each in image.get("kernels", ())),
    )
