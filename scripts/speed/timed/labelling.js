// Clocks inside the labelling page, for labelling.py. It returns once the first guesses show.
async () => {
  const { state } = await import("./state.js");
  const frame = () => new Promise(requestAnimationFrame);
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  while (!state.recording?.guessed || !state.status.quality) await sleep(50);

  const looks = {
    clip: () => JSON.stringify(state.clip),
    anything: () => JSON.stringify([state.playing || state.frame, state.view, state.begun.size]),
  };
  const [firstEdit, edits, delays] = [state.status.edits, [], []];
  let lastKey = 0;
  // Every edit of the benchmark changes something, so the server counts them as they are counted here.
  const known = new WeakSet();
  const noteEdits = () => state.unsaved.forEach((edit) => known.has(edit) || (known.add(edit), edits.push(lastKey)));
  addEventListener("keydown", (event) => ((lastKey = event.timeStamp), noteEdits()));
  setInterval(() => {
    while (firstEdit + delays.length < state.recording.learnt) delays.push(performance.now() - edits[delays.length]);
  }, 20);

  window.probes = {
    awaitKey(effect) {
      const before = looks[effect]?.();
      probes.measured = new Promise((resolve) => addEventListener("keydown", resolve, { once: true })).then(async (event) => {
        const isRefitting = state.status.learnt < firstEdit + edits.length;
        do await frame();
        while (looks[effect] && looks[effect]() === before);
        await sleep(0); // Until that frame is painted.
        return [performance.now() - event.timeStamp, isRefitting];
      });
    },

    async delaysOfGuesses() {
      while (delays.length < edits.length) await sleep(50);
      return delays;
    },

    async scroll(frames) {
      const canvas = document.getElementById("timeline");
      const { x, y } = canvas.getBoundingClientRect();
      const times = [await frame()];
      for (let turn = 0; turn < frames; turn++) {
        const by = turn % 2 ? { deltaX: 20 } : { deltaY: -1800 / frames };
        canvas.dispatchEvent(new WheelEvent("wheel", { clientX: x + 500, clientY: y + 80, ...by }));
        times.push(await frame());
      }
      return times.slice(1).map((time, index) => time - times[index]);
    },
  };
};
