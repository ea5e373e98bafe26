// Sorting tables by a column. The address holds each as "table.column", with "-" for descending.

const sortableTables = [...document.querySelectorAll("table.sortable")];
const rowsAsWritten = new Map(
  sortableTables.flatMap((table) => [...table.tBodies]).map((body) => [body, [...body.rows]]));

function compareCells(a, b, descending) {
  const [aHasNumber, bHasNumber] = [a, b].map((cell) => "order" in cell.dataset);
  if (aHasNumber !== bHasNumber) return aHasNumber ? -1 : 1; // n/a stays last
  const rise = aHasNumber
    ? a.dataset.order - b.dataset.order
    : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  return descending ? -rise : rise;
}

function sortTable(table, column, descending) {
  for (const heading of table.tHead.rows[0].cells) {
    const direction = descending ? "descending" : "ascending";
    heading.ariaSort = heading.cellIndex === column ? direction : null;
  }
  for (const body of table.tBodies) {
    const rows = rowsAsWritten.get(body).filter((row) => !row.matches(".divider"));
    if (rows[0]?.cells[column]) {
      rows.sort((a, b) => compareCells(a.cells[column], b.cells[column], descending));
    }
    body.append(...rows);
  }
}
let shownSort = "";

function sortOf(number) {
  return shownSort.split("_").find((one) => one.replace("-", "").startsWith(`${number}.`));
}

function showSort(sort) {
  if (sort === shownSort) return;
  shownSort = sort;
  sortableTables.forEach((table, number) => {
    const [, minus, column = -1] = /^(-?)\d+\.(\d+)$/.exec(sortOf(number)) ?? [];
    sortTable(table, Number(column), Boolean(minus));
  });
}

function offerSorting() {
  sortableTables.forEach((table, number) => {
    for (const heading of table.tHead.rows[0].cells) {
      heading.onclick = () => {
        const own = `${heading.ariaSort === "descending" ? "" : "-"}${number}.${heading.cellIndex}`;
        const sorts = sortableTables.map((_, other) => (other === number ? own : sortOf(other)));
        address.amend({ sort: sorts.filter(Boolean).join("_") });
      };
    }
  });
}
