// Puts the recorder around each write to LevelDB, whose own files are written outside Node's sight.
import { ClassicLevel } from 'classic-level';
import { whilePending } from './recorder.js';

const { batch } = ClassicLevel.prototype;
let journal;

/** A key is `<team>/<table>/...`, or `<team>/mount/<mount>/<table>/...` for a layout's own records. */
function tableOf(key) {
  const [first, second, , fourth] = key.split('/');
  if (first.startsWith('@') || second === undefined) return first;
  return second === 'mount' ? `layout.${fourth}` : second;
}

/** Which changes share a write depends on timing, so a write goes by the name of each. */
function recorded(database, operations, options, write) {
  if (operations.length === 0) return write();
  journal = database;
  const changes = operations.map(({ type, key, value }) => ({ type, table: tableOf(key), key, value }));
  const names = [...new Set(changes.map(({ type, table }) => `journal ${type} ${table}`))];
  return whilePending({ op: 'journal', names, changes, isSynced: options?.sync === true }, write);
}

function chained(database) {
  const [chain, operations] = [batch.call(database), []];
  const { put, del, write } = chain;
  return Object.assign(chain, {
    put(key, value, ...rest) {
      operations.push({ type: 'put', key, value });
      return put.call(chain, key, value, ...rest);
    },
    del(key, ...rest) {
      operations.push({ type: 'del', key });
      return del.call(chain, key, ...rest);
    },
    write: (options) => recorded(database, operations, options, () => write.call(chain, options)),
  });
}

Object.assign(ClassicLevel.prototype, {
  batch(operations, options) {
    if (!operations) return chained(this);
    return recorded(this, operations, options, () => batch.call(this, operations, options));
  },
  put(key, value, options) {
    return this.batch([{ type: 'put', key, value }], options);
  },
  del(key, options) {
    return this.batch([{ type: 'del', key }], options);
  },
});

export async function tablesWithRecords() {
  return [...new Set((await journal.keys().all()).map(tableOf))];
}
