// Takes docs/report.png. The five toolchains must be installed.
//
//   OPGAUGE=PATH CHROMIUM=PATH node screenshot.js

import { fileURLToPath, pathToFileURL } from "node:url";
import { inScratch, launch, shell } from "./reader.js";

const QNN = "qnn@2.7.0:soc=60";
const backends = ["tract", "ort@1.32.0", "mnn@3.6.1", QNN, "mindspore-lite@2.0.0"];
shell(`opgauge run 'Sin/11/f16/*' ${backends.map((spec) => `--backend ${spec}`).join(" ")}`);

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1366, height: 820 } });
const report = pathToFileURL(inScratch("opgauge-out/report.html"));
await page.goto(`${report}#case=Sin/11/f16/exhaustive&backend=${QNN}&theme=light`);
await page.getByText("Error against input").waitFor();
await page.screenshot({ path: fileURLToPath(new URL("../../docs/report.png", import.meta.url)) });
await browser.close();
