from rtpredict.cli.main import main

main()
