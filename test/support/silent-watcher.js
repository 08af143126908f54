// Preloaded into a relay: its folders give no events, as on a network mount.
import { EventEmitter } from 'node:events';
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

fs.watch = (path) => {
  console.error(`silenced the watch on ${path}`);
  return Object.assign(new EventEmitter(), { close() {}, ref() {}, unref() {} });
};
syncBuiltinESMExports();
