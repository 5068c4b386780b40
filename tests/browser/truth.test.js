// The pages must not mislead, must give findings that serve as tickets, and must keep a reader's place.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { largeRun } from "./large-run.js";
import { inScratch, launch, Reader, readingIn, reportOf, sample, shell } from "./reader.js";

const browser = await launch();
after(() => browser.close());
const reading = readingIn(browser);

const QNN = "qnn@2.7.0:soc=60";
const SIN = "Sin/11/f16/exhaustive";
const LONG = `the kernel gave up ${"and went on about it ".repeat(30)}to the very end`;
const REFUSED = ["a", "b", "c"].map((name) => `Neg/11/f32/${name}`);

const exact = { max_abs: 0, max_rel: 0, max_ulp: 0, cosine: 1, effective_bits: 24 };
const rounded = { ...exact, max_ulp: 2, cosine: 0.9999999, sqnr_db: 130, effective_bits: 22 };
const spoilt = { ...exact, max_ulp: 9e6, cosine: 0.4, sqnr_db: 1.5, effective_bits: 2 };

function resultOf(backend, id, status, more) {
  const [op, opset, dtype] = id.split("/");
  return { case: id, backend, ops: [op], opset: +opset, dtype, status, ...more };
}

function runOf(backends, results) {
  const described = (id) => ({ id, name: id.split("@")[0], version: id.split("@")[1] });
  return { ...sample(), backends: backends.map(described), results };
}

const infinite = {
  missed: 1,
  metrics: { ...exact, max_ulp: 0.4 },
  worst: [{ output: "y", index: [0], expected: { decimal: "89.4" }, got: { decimal: "inf" } }],
};
const rivals = reportOf(
  "rivals",
  runOf(
    ["hasty@1", "sound@1", "npu@1"],
    [
      resultOf("hasty@1", "Asinh/11/f32/huge", "wrong", infinite),
      resultOf("sound@1", "Asinh/11/f32/huge", "pass", { metrics: rounded }),
      resultOf("npu@1", "Asinh/11/f32/huge", "fallback", { metrics: exact, placement: "cpu" }),
      resultOf("hasty@1", "Abs/11/f32/few", "wrong", { metrics: { ...spoilt, max_ulp: 40 } }),
      resultOf("hasty@1", "Abs/11/f32/many", "wrong", { metrics: spoilt }),
      resultOf("hasty@1", "Abs/11/f32/mute", "crash", { message: "died of SIGSEGV" }),
    ],
  ),
);

reading(
  "a wrong infinity is the worst error",
  rivals,
  "#view=accuracy&op=Asinh",
  async (reader) => {
    const cells = await reader.texts(".comparison td.number");
    assert.deepEqual(cells, ["✕ 1∞", "2", "on the CPU"]);
    assert.deepEqual(await reader.texts(".comparison td b"), ["2"]);
  },
);

reading(
  "the totals tell backends apart, leave out the CPU and follow the menus",
  rivals,
  "#view=accuracy&op=Asinh",
  async (reader) => {
    const rows = () =>
      reader.page.$$eval(".totals tbody tr", (all) =>
        all.map((row) => [...row.cells].map((cell) => cell.textContent)),
      );
    const right = (await rows()).map(([name, share]) => `${name.split(/\W/)[0]} ${share}`);
    assert.deepEqual(right, ["sound 100.0%", "hasty 0.0%", "npu 0.0%"]);
    await reader.choose("measure", "sqnr");
    assert.match(await reader.text(".totals thead"), /Worst SQNR/);
    await reader.choose("op", "Abs");
    assert.doesNotMatch(await reader.text(), /100\.0%/);
  },
);

reading(
  "a status filter gives the same results in Support and in Cases",
  rivals,
  "#view=support&status=crash",
  async (reader) => {
    await reader.click('a[aria-label$="crash 1/3"]');
    assert.deepEqual(await reader.texts(".cases tbody th"), ["Abs/11/f32/mute"]);
    assert.equal(await reader.page.inputValue("#filter-subject"), "Abs");
    await reader.click("nav a:text('Findings')");
    assert.equal(await reader.page.inputValue("#filter-status"), "crash");
    await reader.click(".findings a.step");
    assert.match(await reader.text(".verdict"), /The backend printed nothing/);
  },
);

reading("worst first goes by the error too", rivals, "#view=cases&op=Abs", async (reader) => {
  const names = (await reader.texts(".cases tbody th")).map((id) => id.split("/").pop());
  assert.deepEqual(names, ["many", "few", "mute"]);
});

const releaseOf = (backend, isBroken) =>
  runOf(
    [backend],
    [
      resultOf(backend, "Trilu/14/f32/upper", isBroken ? "wrong" : "pass", {
        metrics: isBroken ? spoilt : exact,
      }),
      resultOf(backend, "Sin/11/f32/unit", isBroken ? "pass" : "wrong", {
        metrics: isBroken ? rounded : spoilt,
      }),
      resultOf(backend, "Cos/11/f32/unit", "wrong", { metrics: spoilt }),
      ...REFUSED.map((id) =>
        isBroken
          ? resultOf(backend, id, "error", { message: LONG })
          : resultOf(backend, id, "pass", { metrics: exact }),
      ),
    ],
  );
reportOf("old", releaseOf("kit@1.0", false));
reportOf("new", releaseOf("kit@2.0", true));
shell("opgauge report old new --out history");
const history = inScratch("history");

reading(
  "a regression shows in every measure",
  history,
  "#view=versions&op=Trilu",
  async (reader) => {
    const figures = () => reader.texts(".comparison td.number");
    await reader.choose("measure", "cosine");
    assert.deepEqual(await figures(), ["1", "✕ 10.400"]);
    await reader.choose("measure", "sqnr");
    assert.deepEqual(await figures(), ["∞", "✕ 11.5"]);
    assert.match(await reader.text(".chart"), /∞/);
    assert.match(await reader.text(".chart"), /1\.0: 1 of 1 case.*2\.0: 0 of 1 case/s);
    await reader.act(() => reader.page.fill("#search", "no-such-thing"));
    assert.match(await reader.text(), /No operator matches/);
  },
);

reading("the history counts and lists what changed", history, "#view=versions", async (reader) => {
  assert.match(await reader.text(".changed"), /^5 cases changed: 4 regressed, 1 fixed/);
  assert.match(await reader.text(), /Findings: 2 new, 1 fixed, 1 unchanged/);
  assert.equal((await reader.texts(".cases tbody th")).length, 5);
});

test("diff.html gives each message once and whole, and each row an address", async () => {
  shell("opgauge diff old new --html > diff.html || test $? = 1");
  const options = { viewport: { width: 390, height: 500 } };
  const hash = `#case=${REFUSED[1]}&backend=kit@2.0`;
  const reader = await Reader.visit(browser, inScratch("diff.html"), hash, options);
  assert.deepEqual(
    (await reader.texts("pre")).filter((text) => text.includes("gave up")),
    [LONG],
  );
  assert.equal(await reader.text(":target"), REFUSED[1]);
  assert.match(await reader.text(), /2 new findings.*1 fixed finding.*1 unchanged finding/s);
  assert.equal(await reader.page.evaluate(() => document.documentElement.scrollWidth), 390);
  assert.deepEqual(reader.complaints, []);
});

const real = reportOf("real", sample());

reading("a plot gives the first miss", real, `#case=${SIN}&backend=${QNN}`, async (reader) => {
  assert.match(
    await reader.text(".remarks"),
    /first misses at \|x\| = 1\.8382e−4, .* from \|x\| = 16/,
  );
});

reading("the built-in backend has its version", real, "", async (reader) => {
  assert.match(await reader.text(".backend h2"), /tract\W*0\.23\.10/);
});

reading("search finds what a list shows", real, "#view=findings", async (reader) => {
  const [id] = (await reader.texts(".findings small.under"))[0].split(" ");
  for (const words of [id, "cause unknown"]) {
    await reader.act(() => reader.page.fill("#search", words));
    assert.ok((await reader.texts(".findings li")).every((text) => text.includes(words)));
    assert.doesNotMatch(await reader.text(), /No finding matches/);
  }
});

reading("equal marks do not hide one another", history, "#view=versions", async (reader) => {
  const marks = await reader.page.$$eval(".chart .series .marker", (all) =>
    all.map((mark) => JSON.stringify(mark.getBoundingClientRect())),
  );
  assert.ok(marks.length > 4);
  assert.equal(new Set(marks).size, marks.length);
});

reading(
  "a phone shows every column of a table",
  real,
  "",
  async (reader) => {
    for (const view of ["cases", "accuracy"]) {
      await reader.go(`#view=${view}`);
      const edges = await reader.page.$$eval("tbody td", (all) =>
        all.map((cell) => cell.getBoundingClientRect().right),
      );
      assert.ok(edges.length > 0 && Math.max(...edges) <= 390, view);
    }
  },
  { viewport: { width: 390, height: 800 } },
);

reading(
  "Show more, Back and a reload keep the reader's place",
  reportOf("long", largeRun(2000)),
  "#view=cases",
  async (reader) => {
    const { page } = reader;
    const place = () =>
      page.evaluate(() => [Math.round(scrollY), document.activeElement.textContent]);
    await page.focus("#more");
    const [top] = await place();
    await reader.act(() => page.keyboard.press("Enter"));
    const next = (await reader.texts(".cases tbody th"))[100];
    assert.deepEqual(await place(), [top, next]);
    await reader.act(() => page.keyboard.press("Enter"));
    assert.equal(await reader.text("h1"), next);
    await reader.act(() => page.goBack());
    assert.deepEqual(await place(), [top, next]);
    await page.reload();
    await reader.settled();
    assert.deepEqual(await place(), [top, next]);
  },
);

shell("opgauge run 'Celu/12/f32/*' --backend tract --out measured || test $? = 1");

reading(
  "a finding's command, copied from the page, writes its ticket",
  inScratch("measured"),
  "#view=findings&q=alpha",
  async (reader) => {
    await reader.click(".findings a.step");
    const [id] = await reader.texts(".finding code");
    await reader.page.click(".finding button");
    const printed = shell(await reader.page.evaluate(() => getSelection().toString()));
    const [, folder] = /Reproducer: (.*)/.exec(printed);
    const ticket = readFileSync(inScratch(`${folder}/bug-report.md`), "utf8");
    assert.match(ticket, new RegExp(`^# Celu: .*alpha.*finding ${id}`, "s"));
  },
);
