from ringmatch.app.cli import main

main()
