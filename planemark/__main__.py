from planemark.cli import main

main()
