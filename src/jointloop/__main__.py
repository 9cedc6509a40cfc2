from jointloop.cli.main import main

main()
