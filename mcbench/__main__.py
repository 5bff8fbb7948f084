from mcbench.cli.main import main

if __name__ == "__main__":
    main()
