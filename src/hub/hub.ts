import { PostriderError } from '../core/errors.js';
import type { Logger } from '../core/monitoring/logger.js';
import { holdLock } from '../platform/fs/process-lock.js';
import type { Settings } from '../config/settings.js';
import { aborted, Scope } from '../platform/async/abort.js';
import { startJoinedHub } from './node/joined-hub.js';
import type { Joining } from './cluster/joining.js';
import { startFirstHub } from './node/first-hub.js';
import type { HubHome } from './node/hub-home.js';
import { chooseNetwork } from './node/network.js';
import type { HubContext } from './node/hub-context.js';
import type { HubNode, StartOptions } from './node/hub-node.js';

interface HubOptions extends StartOptions {
  home: HubHome;
  settings: Settings;
  log: Logger;
  signal: AbortSignal;
  joining?: Joining;
  onReady: (node: HubNode) => void;
}

/** Runs nats-server, the gateway and each team's reconciler until the signal is aborted. */
export async function runHub({
  joining,
  onlyPrepares,
  upgradesServer,
  serve,
  onReady,
  ...options
}: HubOptions): Promise<void> {
  const { home, settings } = options;
  const { signal, end } = new Scope([options.signal]);
  const stops: (() => unknown)[] = [];
  try {
    stops.push(await holdLock(home.lockFolder, `Another hub is already running on ${home.home}`));
    const network = await chooseNetwork(settings.hub, home.network.read());
    const context: HubContext = { ...options, network, signal, atEnd: (stop) => stops.push(stop), fail: end };
    if (joining && home.keys.read())
      throw new PostriderError(
        'wrong_state',
        `${home.home} is a hub of its own. To join another, use a new home (POSTRIDER_HOME)`,
      );
    const isJoined = joining !== undefined || (home.joined.read() !== undefined && !home.keys.read());
    const how = { onlyPrepares, upgradesServer, serve };
    onReady(await (isJoined ? startJoinedHub(context, how, joining) : startFirstHub(context, how)));
    if (!onlyPrepares) await aborted(signal);
    signal.throwIfAborted();
  } catch (error) {
    if (error !== options.signal.reason) throw error;
  } finally {
    end();
    for (const stop of stops.reverse()) await stop();
  }
}
