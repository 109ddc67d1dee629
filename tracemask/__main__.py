from tracemask._cli import main

main()
