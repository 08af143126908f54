// Preloaded into Postrider's processes: their machine's clock, watches and disk do as the file CHAOS_MACHINE says.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { readFileSync, writeSync } = fs;
let state = {};
let lostEvents = 0;

/** The run counts these lines, to show that a fault was felt. */
const tell = (text) => writeSync(2, `chaos: ${text}\n`);

function refresh() {
  const { skewMs = 0 } = state;
  state = JSON.parse(readFileSync(process.env.CHAOS_MACHINE, 'utf8'));
  if (state.skewMs && state.skewMs !== skewMs) tell(`the clock is ${state.skewMs > 0 ? 'ahead' : 'behind'}`);
  if (!state.isDeaf) lostEvents = 0;
}
refresh();
setInterval(refresh, 100).unref();

const trueNow = Date.now;
Date.now = () => trueNow() + (state.skewMs ?? 0);
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) =>
    Reflect.construct(target, args.length > 0 ? args : [Date.now()], newTarget),
});

const { watch } = fs;
fs.watch = (...args) => {
  const watcher = watch(...args);
  const emit = watcher.emit.bind(watcher);
  watcher.emit = (name, ...rest) => {
    if (name !== 'change' || !state.isDeaf) return emit(name, ...rest);
    if (lostEvents++ === 0) tell('watch events are lost');
    return false;
  };
  return watcher;
};

// Only where no real disk can be filled.
for (const name of ['writeFileSync', 'appendFileSync', 'copyFileSync', 'writeSync']) {
  const write = fs[name];
  fs[name] = (file, ...rest) => {
    if (!state.isFull || file === 1 || file === 2) return write(file, ...rest);
    throw Object.assign(new Error('ENOSPC: no space left on device, write'), { code: 'ENOSPC' });
  };
}

syncBuiltinESMExports();
