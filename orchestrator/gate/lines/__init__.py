"""Line evidence: which changed lines the tests run, and which they hold."""
