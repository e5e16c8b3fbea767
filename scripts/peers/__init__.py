"""Other detectors, in the form that `keras_frcnn.evaluate` takes. The package never imports them."""
