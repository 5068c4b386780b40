// Uses report.html as a reader does.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { largeRun } from "./large-run.js";
import { launch, layersOf, Reader, readingIn, reportOf, sample } from "./reader.js";

const { results, backends } = sample();
const idOf = (name) => backends.find((backend) => backend.name === name).id;
const [QNN, MINDSPORE, ORT] = ["qnn", "mindspore-lite", "ort"].map(idOf);
const VIEWS = ["findings", "support", "accuracy", "cases"].map((view) => `#view=${view}`);
const SIN = "Sin/11/f16/exhaustive";

const real = reportOf("real", sample());
const browser = await launch();
after(() => browser.close());

const reading = readingIn(browser);
const cardOf = (backend) => `.backend:has(h2:has-text("${backend}"))`;
const casesWhere = (holds) => [...new Set(results.filter(holds).map((one) => one.case))].sort();
const listed = async (reader) => (await reader.texts(".cases tbody th")).sort();

reading("a finding's cases show where QNN's f16 Sin breaks down", real, "", async (reader) => {
  await reader.click(`${cardOf(QNN)} a:has-text("Sin: wrong values")`);
  await reader.click(".finding dd a");
  await reader.click(`a.step[href*="${SIN}"]`);
  assert.equal(await reader.text("h1"), SIN);
  assert.match(await reader.text(".remarks"), /at most inputs from \|x\| = \d/);
  assert.equal(await reader.page.locator(".chart .limit").count(), 1);
  assert.ok((await reader.page.locator(".chart .series").count()) > 1, "backends are overlaid");
});

reading("one click shows that QNN's Trilu left the NPU", real, "", async (reader) => {
  await reader.click(`${cardOf(QNN)} dt:text("Left the device") + dd a:text-is("Trilu")`);
  assert.deepEqual(await reader.texts(".node.on-cpu text"), ["Trilu", "↓ on the CPU"]);
  await reader.go(`#case=BetweenConvs/14/f32/Trilu,odd&backend=${QNN}`);
  assert.deepEqual(await reader.texts(".node.on-device text:not(.remark)"), ["Conv", "Conv"]);
});

reading(
  "one click shows that MindSpore Lite's Round is wrong in the tail",
  real,
  "",
  async (reader) => {
    await reader.click(`${cardOf(MINDSPORE)} a:text("Round: wrong values")`);
    const cells = await reader.page.$$eval(".heat rect", (all) =>
      all.map((one) => one.classList[0]),
    );
    assert.match(cells.join(" "), /^(exact ){8,}far( far)*$/);
  },
);

reading(
  "filters narrow the list, and survive a reload and going back",
  real,
  "#view=cases",
  async (reader) => {
    const wrong = (one) => one.backend === QNN && one.status === "wrong";
    assert.deepEqual(
      await listed(reader),
      casesWhere(() => true),
    );
    await reader.choose("backend", QNN);
    await reader.choose("status", "wrong");
    await reader.choose("dtype", "f16");
    await reader.page.reload();
    await reader.settled();
    assert.deepEqual(
      await listed(reader),
      casesWhere((one) => wrong(one) && one.dtype === "f16"),
    );
    await reader.act(() => reader.page.goBack());
    assert.deepEqual(await listed(reader), casesWhere(wrong));
    await reader.click("a.clear");
    await reader.choose("op", "Trilu");
    assert.deepEqual(
      await listed(reader),
      casesWhere((one) => one.ops.includes("Trilu")),
    );
  },
);

reading("search finds cases by id and by what a vendor said", real, "", async (reader) => {
  await reader.act(() => reader.page.fill("#search", "sin/ EXHAUSTIVE"));
  assert.deepEqual(
    await listed(reader),
    casesWhere((one) => /Sin\/.*exhaustive/.test(one.case)),
  );
  await reader.act(() => reader.page.fill("#search", "not support onnx"));
  const said = casesWhere((one) => one.message?.includes("not support onnx"));
  assert.ok(said.length > 0);
  assert.deepEqual(await listed(reader), said);
  await reader.act(() => reader.page.fill("#search", "no-such-thing"));
  assert.match(await reader.text(), /No case matches/);
});

reading(
  "a cell of the matrix leads to its cases, and those to their evidence",
  real,
  "#view=support",
  async (reader) => {
    await reader.click(`a[aria-label^="Sin, opset 11, f16 on ${QNN}: wrong"]`);
    assert.deepEqual(
      await listed(reader),
      casesWhere((one) => one.case.startsWith("Sin/11/f16/")),
    );
    await reader.click(`a.step[href*="${SIN}"]`);
    const { worst, why } = results.find((one) => one.case === SIN && one.backend === QNN);
    const text = await reader.text();
    const commands = [`opgauge run ${SIN} --backend ${QNN}`, `opgauge export ${SIN}`];
    for (const part of [why, worst[0].got.bits, worst[0].expected.bits, ...commands]) {
      assert.ok(text.includes(part), part);
    }
    await reader.click(`.rivals a:text-is("${ORT}")`);
    assert.match(await reader.text(".verdict h2"), /pass ort@/);
  },
);

reading(
  "the accuracy table shows the chosen measure",
  real,
  "#view=accuracy&op=Sin&dtype=f16",
  async (reader) => {
    const own = results.filter((one) => one.backend === ORT && one.case.startsWith("Sin/11/f16/"));
    const cell = `.comparison a[href$="subject=Sin&dtype=f16&backend=${ORT}"]`;
    const largest = Math.max(...own.map((one) => one.metrics.max_ulp));
    assert.equal(Number(await reader.text(cell)), Number(largest.toPrecision(3)));
    await reader.choose("measure", "sqnr");
    const least = Math.min(...own.map((one) => one.metrics.sqnr_db ?? Infinity));
    assert.equal(Number(await reader.text(cell)), Number(least.toPrecision(3)));
  },
);

reading("every case opens from its bare id, on every backend", real, "", async (reader) => {
  for (const id of casesWhere(() => true)) {
    await reader.go(`#case=${id}`);
    assert.equal(await reader.text("h1"), id);
  }
  for (const { case: id, backend, status } of results) {
    await reader.go(`#case=${id}&backend=${backend}`);
    assert.ok((await reader.text(".verdict h2")).includes(`${status} ${backend}`), id);
  }
});

reading(
  "an address that makes no sense still gives a page",
  real,
  "#case=%E0%A4%A",
  async (reader) => {
    assert.match(await reader.text(), /no such case/);
    for (const hash of ["#view=nothing&&=", "#view=cases&finding=length&rows=x&opset=y"]) {
      await reader.go(hash);
      assert.notEqual(await reader.text("h1"), "");
    }
  },
);

reading("the keyboard alone reaches a case", real, "", async (reader) => {
  const { keyboard } = reader.page;
  await reader.act(() => keyboard.press("2"));
  assert.equal(await reader.text("h1"), "Findings");
  await keyboard.press("/");
  await reader.act(() => keyboard.insertText("qnn sin wrong f16"));
  await keyboard.press("Enter");
  await reader.act(() => keyboard.press("Enter"));
  assert.match(await reader.text("h1"), /^Sin\//);
});

reading(
  "the theme follows the system until it is switched",
  real,
  "",
  async (reader) => {
    const red = () =>
      reader.page.evaluate(() => +/\d+/.exec(getComputedStyle(document.body).backgroundColor));
    assert.ok((await red()) < 60);
    await reader.click("#theme");
    await reader.click("nav a:text('Support')");
    assert.ok((await red()) > 200);
  },
  { colorScheme: "dark" },
);

reading(
  "no view is wider than a phone",
  real,
  "",
  async (reader) => {
    for (const hash of ["#", ...VIEWS, `#case=${SIN}`]) {
      await reader.go(hash);
      assert.equal(
        await reader.page.evaluate(() => document.documentElement.scrollWidth),
        380,
        hash,
      );
    }
  },
  { viewport: { width: 380, height: 800 } },
);

const MARKUP = `</script><img src=x onerror=alert(1)><!--&amp;"'%41&q=错`;

function hostileRun() {
  const run = sample();
  const model = run.results.find((one) => one.case === SIN && one.backend === QNN);
  const names = {
    name: MARKUP,
    op: MARKUP,
    inputs: [MARKUP],
    outputs: [MARKUP],
    attributes: [MARKUP],
  };
  const failure = {
    ...{ ...model, case: MARKUP, backend: MARKUP, ops: [MARKUP], nodes: [names] },
    ...{
      why: MARKUP,
      message: MARKUP,
      hint: MARKUP,
      notes: [MARKUP],
      log: { path: MARKUP, tail: MARKUP },
    },
  };
  const formula = {
    case: "=1+1",
    backend: MARKUP,
    ops: ["@SUM(A1)"],
    status: "error",
    message: "-cmd|x",
  };
  const device = { device: MARKUP, components: { [MARKUP]: MARKUP }, profile: MARKUP };
  run.backends.push(
    { id: MARKUP, ...device },
    { id: "gone", status: "unavailable", message: MARKUP },
  );
  run.results.push(failure, formula);
  return run;
}

const hostile = reportOf("hostile", hostileRun());

reading("markup in names, messages and logs stays text", hostile, "", async (reader) => {
  for (const hash of ["#", ...VIEWS, `#case=${encodeURIComponent(MARKUP)}`]) {
    await reader.go(hash);
    assert.ok((await reader.text("main > :not(.gap)")).includes(MARKUP), hash);
    assert.equal(await reader.page.locator("img").count(), 0);
  }
  assert.equal(await reader.text(".log"), MARKUP);
  await reader.go("#view=cases&q=onerror");
  await reader.click(".cases a.step");
  assert.equal(await reader.text("h1"), MARKUP);
});

test("no cell of the CSV matrix is a formula", () => {
  const csv = readFileSync(join(hostile, "support-matrix.csv"), "utf8");
  assert.match(csv, /,'@SUM\(A1\),.*,'=1\+1,'-cmd\|x\n/);
  assert.doesNotMatch(csv, /(^|,)[=+@-]/m);
});

const large = reportOf("large", largeRun(25_000));

reading(
  "a large report keeps full detail for its findings, and says what it left out",
  large,
  "",
  async (reader) => {
    await reader.click(".findings a.step");
    assert.ok((await reader.texts(".elements tbody tr")).length > 0);
    const verdicts = [];
    for (const id of ["11/f16/ordinary,axis=0", "13/f16/specials,axis=1", "22/f16/tiny,axis=2"]) {
      await reader.go(`#case=Operator1/${id}&backend=alpha@1.0.0`);
      assert.match(await reader.text(), /opgauge run Operator1\//);
      verdicts.push(await reader.text(".verdict"));
    }
    assert.ok(verdicts.some((text) => text.includes("This report is large")));
    assert.ok(verdicts.some((text) => !text.includes("This report is large")));
    await reader.go("#view=cases");
    await reader.click("#more");
    assert.equal((await listed(reader)).length, 300);
  },
);

reading(
  "two versions of a backend are plotted side by side",
  large,
  "#view=versions",
  async (reader) => {
    assert.deepEqual(await reader.texts(".comparison thead th"), [
      "Operator",
      "Type",
      "2.1.0",
      "2.2.0",
    ]);
    assert.equal(await reader.page.locator(".chart").count(), 2);
  },
);

test("the page of layers opens with the verdict and its culprit, and each node has an address", async () => {
  const reader = await Reader.visit(browser, layersOf("Celu/12/f32/alpha,alpha=0.3"));
  await reader.page.waitForSelector(".chart .series");
  assert.match(await reader.text(".verdict h2"), /^wrong: .* runs on the .* and is wrong: /);
  assert.equal(await reader.text(".culprits strong"), "100% of the error: Celu");
  await reader.page.locator(".chart a").first().focus();
  await reader.page.keyboard.press("Enter");
  await reader.page.waitForURL(/#node=0$/);
  await reader.page.fill("input[type=search]", "Conv");
  await reader.page.keyboard.press("Enter");
  await reader.page.waitForSelector(".empty");
  await reader.page.setViewportSize({ width: 390, height: 800 });
  const overhang = () =>
    document.querySelector(".verdict").getBoundingClientRect().right - innerWidth;
  assert.ok((await reader.page.evaluate(overhang)) <= 0);
  assert.deepEqual(reader.complaints, []);
});
