"""`python -m segre` is the `segre` command."""

from segre.cli import main

if __name__ == "__main__":
    main(prog_name="segre")
