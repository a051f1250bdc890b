"""`size`."""

import zipfile
from html.parser import HTMLParser
from pathlib import Path

import pytest

import warplink

HOSTILE = '"><img src=x onerror=alert(1)>$x$.ptx'


def ptx(*kernels: str) -> bytes:
    entries = "".join(f".visible .entry {kernel}() {{ ret; }}\n" for kernel in kernels)
    return f".version 7.8\n.target sm_90\n{entries}".encode()


def test_the_tables_add_up_and_show_what_grew() -> None:
    old, new = ptx("_Z1kIiEvv"), ptx("_Z1kIiEvv", "_Z1kIfEvv", "plain")
    sizes = warplink.size(new, kernels=True, diff=old)
    assert (sizes.total, sizes.device, sizes.host) == (len(new), len(new), 0)
    for table in (sizes.archs, sizes.files, sizes.objects, sizes.templates, sizes.kernels):
        assert sum(part.stored for part in table) == len(new)
    assert [(part.name, part.count) for part in sizes.templates] == [("k", 2), ("plain", 1)]
    growth = {(each.by, each.name): each for each in sizes.growth}
    assert growth["arch", "sm_90 PTX"].change == len(new) - len(old)
    assert growth["kernel", "void k<float>()"].old == 0
    assert "sm_90 PTX" in repr(sizes)
    assert not warplink.size(new).kernels


def test_max_raises() -> None:
    code = ptx("k")
    assert warplink.size(code, max=len(code)).total == len(code)
    with pytest.raises(warplink.Error) as caught:
        warplink.size(code, max=f"{len(code) - 1}B")
    assert caught.value.code == "size-limit"


def test_a_notebook_gets_the_page_in_a_frame_and_names_as_text() -> None:
    with zipfile.ZipFile("ops.whl", "w") as wheel:
        wheel.writestr(HOSTILE, ptx("k"))
        wheel.writestr("other.ptx", ptx("k"))
    sizes = warplink.size("ops.whl", html="size.html")
    tags: dict[str, dict[str, str | None]] = {}
    texts: list[str] = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            tags[tag] = dict(attrs)

        def handle_data(self, data: str) -> None:
            texts.append(data)

    Reader().feed(sizes._repr_html_())
    assert HOSTILE in texts
    assert not {"img", "script"} & set(tags)
    assert tags["iframe"]["sandbox"] == "allow-scripts"
    assert tags["iframe"]["srcdoc"] == sizes.page == Path("size.html").read_text("utf-8")
