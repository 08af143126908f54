// Puts the recorder around each call that changes a file: synchronous, with a callback, as a promise, or on a FileHandle.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { FILE_STEPS, openPaths, pathOf } from './file-steps.js';
import { begin, whilePending } from './recorder.js';

const HANDLE_METHODS = { sync: 'fsync', datasync: 'fdatasync' };

/** Node builds some calls from others, and describing a step reads files. Only the outermost call counts. */
let isInside = false;

function inside(work) {
  const was = isInside;
  isInside = true;
  try {
    return work();
  } finally {
    isInside = was;
  }
}

const APIS = {
  synchronous(step, call, args, onResult) {
    const end = step && begin(step);
    let result;
    try {
      result = call(args);
    } catch (error) {
      end?.(error);
      throw error;
    }
    onResult(result);
    end?.();
    return result;
  },
  callback(step, call, args, onResult) {
    const end = step && begin(step);
    const callback = (error, ...results) => {
      if (!error) onResult(results[0]);
      end?.(error);
      args.at(-1)(error, ...results);
    };
    return call([...args.slice(0, -1), callback]);
  },
  async promise(step, call, args, onResult) {
    const result = await (step ? whilePending(step, () => call(args)) : call(args));
    onResult(result);
    return result;
  },
};

function wrap(owner, method, name, api, { isOnHandle = false } = {}) {
  const original = owner[method];
  if (!original) return;
  owner[method] = function (...args) {
    if (isInside) return original.apply(this, args);
    const step = inside(() => FILE_STEPS[name](...(isOnHandle ? [this, ...args] : args)));
    const onResult = (opened) => name === 'open' && openPaths.set(opened.fd ?? opened, pathOf(args[0]));
    return api(step, (given) => inside(() => original.apply(this, given)), args, onResult);
  };
  // `promisify` looks for these.
  for (const symbol of Object.getOwnPropertySymbols(original)) owner[method][symbol] = original[symbol];
}

const handle = await fs.promises.open(process.execPath);
const FileHandle = Object.getPrototypeOf(handle);
await handle.close();

for (const name of Object.keys(FILE_STEPS)) {
  wrap(fs, `${name}Sync`, name, APIS.synchronous);
  wrap(fs, name, name, APIS.callback);
  wrap(fs.promises, name, name, APIS.promise);
  wrap(FileHandle, name, name, APIS.promise, { isOnHandle: true });
}
for (const [method, name] of Object.entries(HANDLE_METHODS))
  wrap(FileHandle, method, name, APIS.promise, { isOnHandle: true });
syncBuiltinESMExports();
