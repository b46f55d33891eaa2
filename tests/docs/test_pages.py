import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").rglob("*.md"))
WITH_EXAMPLES = [page for page in PAGES if re.search("```(python|bash)", page.read_text("utf-8"))]


def tool(name, *arguments):
    command = [sys.executable, ROOT / "tools" / name, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=1200)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.stem)
def test_examples_run(page):
    done = tool("docs_examples.py", page)
    assert done.returncode == 0, done.stdout[-4000:]


@pytest.mark.slow
def test_the_reference_is_not_stale():
    done = tool("reference.py", "--check")
    assert done.returncode == 0, done.stdout


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_runner_follows_the_convention(tmp_path):
    blocks = [
        '```yaml title="conf/a.txt"\nfirst\n```',
        "```text\nexit 1\n```",
        "```python\nword = open('conf/a.txt').read().strip()\n```",
        "- in a list:\n\n  ```bash\n  echo second > b.txt\n  ```",
        "```python\nprint(word, open('b.txt').read())\n```",
        "```bash\nfalse\necho unreached >&2\n```",
    ]
    (tmp_path / "page.md").write_text("\n\n".join(blocks))
    done = tool("docs_examples.py", tmp_path / "page.md")
    assert done.returncode == 1
    assert "first second" in done.stdout and "line 23: this block failed" in done.stdout
