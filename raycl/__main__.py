from raycl.cli import main

main()
