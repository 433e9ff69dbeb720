from hoi_cli.app import main

main()
