"""Where the tests find the checkout and the files that earlier releases stored."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STORED = ROOT / "tests" / "stored"
