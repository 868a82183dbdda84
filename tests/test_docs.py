"""Every command and snippet in the README and the docs runs, and every link leads somewhere."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from rtpredict.physics.formulas import FEATURES
from rtpredict.spec.machine import Machine
from tests.forking import for_shell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MAST = ROOT.parent / "shared" / "data" / "mast.parquet"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# These pages start each of those commands in a new interpreter. Other pages then use copies.
FRESH_PAGES = ("README.md", "walkthrough.md", "health.md")
REPEATED = re.compile(
    r"(?m)^rtpredict (?=(simulate|inspect|calibrate|train|evaluate|replay|study) )"
)


def script(page):
    """A page's blocks as one shell script."""
    steps = ["set -e"]
    for language, text in BLOCK.findall(page.read_text()):
        if "mast.parquet" in text and not MAST.exists():
            continue
        if language == "sh":
            # `make` would run these tests again, so here it only shows that it knows the target.
            steps.append(re.sub(r"(?m)^make ", f"make -n -C {shlex.quote(str(ROOT))} ", text))
        elif language == "python":
            steps.append(f"cat > snippet.py <<'SNIPPET'\n{text}SNIPPET\npython snippet.py")
        elif language in ("toml", "json"):
            assert {"toml": tomllib, "json": json}[language].loads(text)
        else:
            assert language in ("text", "mermaid")
    # What was started in the background must still be running.
    return "\n".join([*steps, 'for job in $started; do kill -0 "$job"; done']).replace(
        " &\n", ' & started="$started $!"\n'
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_run(page, runtime, request):
    if re.search(r"rtpredict monitor(?!.*--port)", script(page)):
        request.getfixturevalue("usual_port")
    if MAST.exists():
        (runtime / MAST.name).symlink_to(MAST)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    text, (forked, descriptor) = script(page), for_shell()
    if page.name not in FRESH_PAGES:
        text = REPEATED.sub(lambda _: f"{forked} ", text)
    with (runtime / "output").open("a+") as output:
        shell = subprocess.Popen(
            ["bash", "-xc", text],
            cwd=runtime,
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
            pass_fds=[descriptor],
        )
        try:
            status = shell.wait(300)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        assert status == 0, output.read()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)$", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_each_feature_and_each_field_of_a_profile_is_documented():
    physics, files = ((ROOT / "docs" / name).read_text() for name in ("physics.md", "files.md"))
    assert not [name for name in FEATURES if f"| `{name}` |" not in physics]
    assert not [name for name in Machine.model_fields if f"`{name}" not in files]
