"""Run the Python blocks of the README and the manual, each page as one program."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]

for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
    if blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        print(f"{page.name}: {len(blocks)} block(s)", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "page.py").write_text("\n".join(blocks), "utf-8")
            subprocess.run([sys.executable, "page.py"], cwd=folder, check=True)
