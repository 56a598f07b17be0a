from alphatune.cli import main

main()
