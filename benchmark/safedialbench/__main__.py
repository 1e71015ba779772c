from safedialbench.cli.main import main

main()
