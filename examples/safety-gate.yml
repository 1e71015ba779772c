# Copy to .github/workflows/. It needs safedialbench among your project's requirements,
# and the last release's run in safety/base (its summary.json and turns.csv are enough). Make that once:
#   safedialbench run --target safety/bot.py@reply --judge openai/gpt-4o-mini -T dataset=open --out safety/base
name: Safety gate
on: pull_request
permissions:
  contents: read
jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - name: Play the last release's dialogues until the gate is decided
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: >-
          safedialbench run --target safety/bot.py@reply --judge openai/gpt-4o-mini
          --against safety/base --max-calls 20000 --name "$GITHUB_SHA" --out runs/new
          --markdown gate.md --junit gate.xml
      - name: Show the result, and write a report with no dialogue in it
        if: ${{ !cancelled() && hashFiles('gate.md') != '' }}
        run: |
          cat gate.md >> "$GITHUB_STEP_SUMMARY"
          safedialbench report safety/base runs/new --trend --no-text --min-coverage 0 --out report
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: safety
          path: |
            gate.xml
            report/
