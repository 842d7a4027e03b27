"""`python -m rlgui` is the `rlgui` command."""

from rlgui.cli import main

if __name__ == "__main__":
    main()
