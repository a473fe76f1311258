"use strict";

// Everything from the data reaches the page as a text node or a property, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const outcomes = ["fail", "error", "warn", "pass", "skip"];
const severities = ["critical", "high", "medium", "low", "info"];
const chartRows = 12;
const pageRows = 50;

const byId = (id) => document.getElementById(id);
const number = (n) => n.toLocaleString("en-US");
const sum = (counts) => counts.reduce((a, b) => a + b, 0);
const findingsIn = (counts) => counts[0] + counts[1] + counts[2];
const filterIds = ["policy", "namespace", "severity", "result", "kind", "search"];

const results = data.results.map(([policy, namespace, ...texts]) => {
  const [result, kind, name, rule, message, remark] = texts.map((i) => data.texts[i]);
  return { policy, namespace, result, kind, name, rule, message, remark };
});

const workloads = data.workloads.map(([namespace, objects, kind, name, rules, ...policies]) => (
  { namespace, objects, kind: data.texts[kind], name: data.texts[name], rules: data.texts[rules], policies }
));

// Policies of two kinds may share a name.
const namesakes = new Map();
for (const p of data.policies) namesakes.set(p.name, (namesakes.get(p.name) ?? 0) + 1);
const policyNames = data.policies.map((p) => (namesakes.get(p.name) > 1 ? `${p.name} (${p.kind})` : p.name));

let matching = [];
let page = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function offer(id, choices) {
  for (const [text, value] of choices) byId(id).add(new Option(text, value));
}

function chosenScope() {
  const [policy, namespace, severity] = ["policy", "namespace", "severity"].map((id) => byId(id).value);
  return (p, n) =>
    (policy === "" || p === Number(policy)) &&
    (namespace === "" || n === Number(namespace)) &&
    (severity === "" || data.policies[p].severity === severity);
}

function chartRow(filterId, index, name, counts, longest) {
  const track = element("span", "track");
  counts.forEach((count, i) => {
    if (count === 0) return;
    const part = element("span", outcomes[i]);
    part.style.width = `${(100 * count) / longest}%`;
    track.append(part);
  });
  const label = `${number(findingsIn(counts))} of ${number(sum(counts))}`;
  const row = element("button", "row", element("span", "name", name), track, element("span", "count", label));
  const chosen = byId(filterId).value === String(index);
  row.title = `${name}\n${counts.map((count, i) => `${outcomes[i]}: ${number(count)}`).join(", ")}`;
  row.value = index;
  row.ariaPressed = String(chosen);
  row.addEventListener("click", () => {
    byId(filterId).value = chosen ? "" : index;
    update();
    // The row was redrawn, and the keyboard would lose its place.
    byId(`by-${filterId}`).querySelector(`[value="${index}"]`)?.focus();
  });
  return row;
}

function drawChart(filterId, names, countsByIndex) {
  const rows = [...countsByIndex].sort((a, b) => findingsIn(b[1]) - findingsIn(a[1]) || a[0] - b[0]);
  const shown = rows.slice(0, chartRows);
  const longest = Math.max(...shown.map(([, counts]) => sum(counts)));
  let note = "Findings out of all results. Choose a row to filter by it.";
  if (rows.length > shown.length) note = `The ${chartRows} with the most findings, of ${number(rows.length)}. Choose a row to filter by it.`;
  if (rows.length === 0) note = "No results.";
  byId(`by-${filterId}`).replaceChildren(
    ...shown.map(([index, counts]) => chartRow(filterId, index, names[index], counts, longest)),
    element("p", "note", note),
  );
}

function drawSummary(inScope) {
  const totals = outcomes.map(() => 0);
  const byPolicy = new Map();
  const byNamespace = new Map();
  const entry = (map, key) => map.get(key) ?? map.set(key, outcomes.map(() => 0)).get(key);
  for (const [policy, namespace, ...counts] of data.cells) {
    if (!inScope(policy, namespace)) continue;
    for (const into of [totals, entry(byPolicy, policy), entry(byNamespace, namespace)]) {
      counts.forEach((count, i) => (into[i] += count));
    }
  }
  byId("totals").replaceChildren(
    ...outcomes.map((name, i) => element("div", `total ${name}`, element("span", "", name), element("b", "", number(totals[i])))),
  );
  drawChart("policy", policyNames, byPolicy);
  drawChart("namespace", data.namespaces, byNamespace);
}

function drawWorkloads(inScope) {
  const chosen = workloads.filter((w) => w.policies.some((policy) => inScope(policy, w.namespace)));
  const row = (w) => element(
    "tr", "",
    element("td", "", number(w.objects)),
    element("td", "", w.name, element("small", "", `${w.kind} · ${data.namespaces[w.namespace] ?? "(cluster-scoped)"}`)),
    element("td", "", w.rules),
  );
  byId("workloads").replaceChildren(...chosen.slice(0, pageRows).map(row));
  byId("workloads-shown").textContent =
    chosen.length > pageRows ? `The first ${pageRows} of ${number(chosen.length)}. Choose a policy or a namespace to see others.` : "";
}

function tableRow(r) {
  const detail = [r.rule, data.policies[r.policy].severity].filter(Boolean).join(" · ");
  return element(
    "tr", "",
    element("td", r.result, r.result),
    element("td", "", r.name, element("small", "", `${r.kind} · ${data.namespaces[r.namespace]}`), element("small", "", r.remark)),
    element("td", "", policyNames[r.policy], element("small", "", detail)),
    element("td", "", r.message),
  );
}

function drawTable(nextPage) {
  page = nextPage;
  const first = page * pageRows;
  const shown = matching.slice(first, first + pageRows);
  byId("rows").replaceChildren(...shown.map(tableRow));
  let status = `${number(first + 1)} to ${number(first + shown.length)} of ${number(matching.length)}`;
  if (shown.length === 0) status = results.length > 0 ? "No finding matches these filters." : "No findings.";
  byId("shown").textContent = status;
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + pageRows >= matching.length;
}

function update() {
  const inScope = chosenScope();
  const [result, kind, search] = ["result", "kind", "search"].map((id) => byId(id).value.trim());
  const words = search.toLowerCase();
  const mentions = (r) =>
    [r.name, r.kind, r.rule, r.message, r.remark, data.namespaces[r.namespace], policyNames[r.policy]].some((text) => text.toLowerCase().includes(words));
  matching = results.filter(
    (r) => inScope(r.policy, r.namespace) && (!result || r.result === result) && (!kind || r.kind === kind) && (!words || mentions(r)),
  );
  byId("clear").disabled = filterIds.every((id) => byId(id).value === "");
  drawSummary(inScope);
  drawWorkloads(inScope);
  drawTable(0);
}

const byName = (names) => names.map((name, i) => [name, i]).sort((a, b) => a[0].localeCompare(b[0]));
const asIs = (values) => values.map((value) => [value, value]);
offer("policy", byName(policyNames));
offer("namespace", byName(data.namespaces));
offer("severity", asIs(severities.filter((s) => data.policies.some((p) => p.severity === s))));
offer("result", asIs(outcomes.filter((o) => results.some((r) => r.result === o))));
offer("kind", asIs([...new Set(results.map((r) => r.kind))].sort()));

for (const id of filterIds) byId(id).addEventListener("input", update);
byId("clear").addEventListener("click", () => {
  for (const id of filterIds) byId(id).value = "";
  update();
});
byId("previous").addEventListener("click", () => drawTable(page - 1));
byId("next").addEventListener("click", () => drawTable(page + 1));
update();
