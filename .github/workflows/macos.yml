name: macOS
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-14, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: brew install cmocka
      - run: make demo
      # The tests skip a device that is missing, so this fails the job in their place.
      - name: Require Metal
        run: |
          build/release/tinplate devices | tee devices.txt
          grep -q '^metal:0 ' devices.txt
      - name: Run the demo on Metal, with Apple's validation of each call
        run: TINPLATE_DEVICE=metal MTL_DEBUG_LAYER=1 build/release/demo
      - run: make test
