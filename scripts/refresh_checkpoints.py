"""Copy modeling/ beside the shipped checkpoints, for `trust_remote_code`: python -m scripts.refresh_checkpoints"""

from pathlib import Path

ROOT = Path(__file__).parents[1]
NOTICE = "# Generated from modeling/ by `python -m scripts.refresh_checkpoints`. Do not edit.\n"


def shipped_checkpoints() -> list[Path]:
    return sorted(path.parent for path in ROOT.glob("model_cards/*/model.safetensors"))


def main() -> None:
    for folder in shipped_checkpoints():
        for old in folder.glob("*.py"):
            old.unlink()
        for source in ROOT.glob("modeling/[!_]*.py"):
            (folder / source.name).write_bytes(NOTICE.encode() + source.read_bytes())


if __name__ == "__main__":
    main()
