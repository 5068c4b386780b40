// Makes a report with the opgauge executable and opens it in Chromium, noting every complaint.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

const scratch = mkdtempSync(join(tmpdir(), "opgauge browser "));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

/** An excerpt of a real run, from before runs had experiments. */
export const sample = () =>
  JSON.parse(readFileSync(new URL("five-backends.json", import.meta.url)));

/** Runs a command line as a reader's shell would, and gives what it printed. */
export function shell(line) {
  const env = { ...process.env, PATH: `${dirname(process.env.OPGAUGE)}:${process.env.PATH}` };
  return execFileSync("sh", ["-c", line], { cwd: scratch, env, stdio: "pipe", encoding: "utf8" });
}

export const inScratch = (path) => join(scratch, path);

/** Gives the folder that `opgauge report` makes of a run. */
export function reportOf(name, run) {
  const [source, out] = [join(scratch, `${name}-run`), join(scratch, name)];
  mkdirSync(source);
  writeFileSync(join(source, "results.json"), JSON.stringify(run));
  execFileSync(process.env.OPGAUGE, ["report", source, "--out", out], { stdio: "pipe" });
  return out;
}

/** Gives the page that `opgauge model layers` makes on tract of one built-in case's model. */
export function layersOf(id) {
  const run = (...words) =>
    execFileSync(process.env.OPGAUGE, words, { cwd: scratch, stdio: "pipe" });
  run("export", id, "--out", "exported");
  const folder = join("exported", id);
  run("model", "layers", join(folder, "model.onnx"), "--inputs", folder, "--out", "layers");
  return join(scratch, "layers/layers.html");
}

export function launch() {
  const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
  const args = quiet.map((feature) => `--disable-${feature}`);
  return chromium.launch({ executablePath: process.env.CHROMIUM, args });
}

/** Gives a function that makes a test, which also fails on any console error, dialog or request. */
export function readingIn(browser) {
  return (name, folder, hash, body, options) =>
    test(name, async () => {
      const reader = await Reader.open(browser, folder, hash, options);
      await body(reader);
      assert.deepEqual(reader.complaints, []);
      await reader.page.close();
    });
}

/** One tab on a report. `complaints` collects errors, warnings, dialogs and requests. */
export class Reader {
  complaints = [];

  static async open(browser, folder, hash = "", options = {}) {
    const reader = await Reader.visit(browser, join(folder, "report.html"), hash, options);
    await reader.settled();
    return reader;
  }

  /** As `open`, for any of opgauge's pages, without waiting for it to be drawn. */
  static async visit(browser, file, hash = "", options = {}) {
    const reader = new Reader();
    const address = pathToFileURL(file).href;
    const page = await browser.newPage({ viewport: { width: 1366, height: 900 }, ...options });
    const complain = (text) => reader.complaints.push(text);
    page.setDefaultTimeout(60_000);
    page.on(
      "console",
      (line) => ["error", "warning"].includes(line.type()) && complain(line.text()),
    );
    page.on("pageerror", (error) => complain(error.stack));
    page.on("dialog", (dialog) => (complain(`dialog: ${dialog.message()}`), dialog.dismiss()));
    page.on(
      "request",
      (sent) => sent.url().startsWith(address) || complain(`request: ${sent.url()}`),
    );
    reader.page = page;
    await page.goto(address + hash);
    return reader;
  }

  /** Waits until the page shows what its address says, with its plots drawn. */
  async settled() {
    const isShown = () =>
      document.querySelector("main")?.dataset.address === location.hash &&
      !document.querySelector(".fitted:empty");
    try {
      await this.page.waitForFunction(isShown);
    } catch (cause) {
      throw new Error(`the page did not settle: ${this.complaints.join("\n")}`, { cause });
    }
  }

  async go(hash) {
    await this.page.evaluate((to) => (location.hash = to), hash);
    await this.settled();
  }

  /** Does something that changes the address. */
  async act(action) {
    const before = await this.hash();
    await action();
    await this.page.waitForFunction((old) => location.hash !== old, before);
    await this.settled();
  }

  click(selector) {
    return this.act(() => this.page.locator(selector).first().click());
  }

  choose(filter, value) {
    return this.act(() => this.page.selectOption(`#filter-${filter}`, value));
  }

  hash() {
    return this.page.evaluate(() => location.hash);
  }

  texts(selector) {
    return this.page.locator(selector).allTextContents();
  }

  async text(selector = "main") {
    return (await this.texts(selector)).join("\n");
  }
}
