from devkit.cli.app import main

main()
