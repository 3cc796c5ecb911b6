from epsiledger.cli.main import main

main()
