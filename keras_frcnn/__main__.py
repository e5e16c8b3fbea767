import sys

from keras_frcnn.cli.main import main

sys.exit(main())
