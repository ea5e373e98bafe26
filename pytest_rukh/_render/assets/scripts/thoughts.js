// What lay behind each side's latest move: its likeliest moves, and anything that went wrong.

function likeliestElement(likeliest) {
  const cells = likeliest.flatMap(({ san, share }) => [
    element("span", {}, san),
    element("span", {}, `${(100 * share).toFixed(1)} %`),
    element("meter", { value: share }),
  ]);
  return element("div", { className: "likeliest" }, ...cells);
}

function exportElement(game, seat, parity) {
  const own = Object.entries(game.thoughts).filter(([ply]) => ply % 2 === parity);
  const differing = own.filter(([, thought]) => thought.unlike_its_source).length;
  const words = `${seat.label} is an export of ${seat.export_of}, and may play differently: `
    + `its first choice differed on ${differing} of its ${own.length} moves.`;
  return element("p", { className: differing ? "warn" : "absent" }, words);
}

function thoughtElement(game, seat, ply) {
  const { likeliest, illegal, unlike_its_source: unlike } = game.thoughts[ply];
  const isForfeit = ply === game.san.length;
  const move = `${Math.floor(ply / 2) + 1}${ply % 2 ? "…" : "."} ${game.san[ply]}`;
  let sequel = game.rescued.includes(ply) ? "so this move is a rescue" : "and was asked again";
  if (isForfeit) sequel = "and lost the game";
  return element("div", { className: "thought" },
    element("b", {}, `${seat.label} ${isForfeit ? "forfeited" : `played ${move}`}`),
    illegal && element("p", { className: "fail" }, `It tried ${illegal}, ${sequel}.`),
    unlike && element("p", { className: "warn" }, `Here ${unlike}.`),
    likeliest.length > 0 && element("p", {}, element("small", {}, "Its likeliest legal moves:")),
    likeliestElement(likeliest));
}

function thoughtElements(game, shownPlies) {
  return [game.white, game.black].flatMap((seat, parity) => {
    // Where an attempt was illegal, the board shows it on the position that it was made in.
    const latest = shownPlies in game.comments ? shownPlies : shownPlies - 1;
    const ply = [latest, latest - 1].find((one) => one % 2 === parity);
    return [
      ply in game.thoughts && thoughtElement(game, seat, ply),
      seat.export_of && exportElement(game, seat, parity),
    ];
  });
}
