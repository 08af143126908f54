import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort } from '../../test/support/world.js';
import { FilePipe } from '../support/file-pipe.js';
import { startProgram } from '../support/programs.js';

/** With these it talks to its one peer on loopback, and to nobody else. */
const ALONE = {
  globalAnnounceEnabled: false,
  localAnnounceEnabled: false,
  relaysEnabled: false,
  natEnabled: false,
  stunKeepaliveStartS: 0,
  urAccepted: -1,
  crashReportingEnabled: false,
  autoUpgradeIntervalH: 0,
  startBrowser: false,
};
export const DEFAULTS = { folder: {}, options: {} };
export const FASTEST = {
  folder: { fsWatcherDelayS: 0.01, pullerDelayS: 0, copiers: 16 },
  options: { setLowPriority: false },
};

/** Sets each element or attribute, and fails if this version has no such thing. */
function withSettings(xml, settings) {
  return Object.entries(settings).reduce((text, [name, value]) => {
    const place = new RegExp(`(<${name}>| ${name}=")[^<"]*`);
    if (!place.test(text)) throw new Error(`This Syncthing has no setting ${name}: use version 2`);
    return text.replace(place, (_, head) => head + value);
  }, xml);
}

async function generate(home) {
  execFileSync('syncthing', ['generate', '--home', home, '--no-port-probing'], { stdio: 'ignore' });
  const xml = readFileSync(join(home, 'config.xml'), 'utf8');
  const shared = join(home, 'shared');
  mkdirSync(shared);
  return {
    home,
    xml,
    shared,
    id: /<device id="([^"]+)"/.exec(xml)[1],
    url: `tcp://127.0.0.1:${await freePort()}`,
  };
}

function configOf({ xml, shared, url }, peer, { folder, options }) {
  const own = withSettings(/<folder id="".*?<\/folder>/s.exec(xml)[0], {
    id: 'bench',
    path: shared,
    ...folder,
  });
  const sharing = own.replace('</folder>', `<device id="${peer.id}"></device></folder>`);
  const device = `<device id="${peer.id}"><address>${peer.url}</address></device>`;
  return withSettings(xml, { ...ALONE, ...options, listenAddress: url }).replace(
    '<gui enabled="true"',
    `${sharing}${device}<gui enabled="false"`,
  );
}

/** Runs `use` on a new pair: Syncthing slows as a folder's history grows. */
export async function withSyncthing(world, settings, use) {
  const folder = mkdtempSync(join(world.folder, 'syncthing-'));
  const [one, other] = [await generate(join(folder, 'a')), await generate(join(folder, 'b'))];
  const start = (node, peer, ready) => {
    writeFileSync(join(node.home, 'config.xml'), configOf(node, peer, settings));
    const command = [
      'syncthing',
      'serve',
      '--home',
      node.home,
      '--no-browser',
      '--no-restart',
      '--no-upgrade',
    ];
    return startProgram(world, command, { ready });
  };
  const running = [await start(one, other, /TCP listener/), await start(other, one, /secure connection/)];
  try {
    return await use(new FilePipe(world, { outbox: one.shared, inbox: other.shared, mayStall: true }));
  } finally {
    await Promise.all(running.map((program) => program.close()));
  }
}
