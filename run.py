"""Shows a diffusion model's forward process. Start with: python run.py --help"""

from experiments.cli import main

if __name__ == "__main__":
    main()
