import { PostriderError } from '../core/errors.js';
import { holdLock } from '../platform/fs/process-lock.js';
import { aborted, Scope } from '../platform/async/abort.js';
import { startJoinedHub } from './node/joined-hub.js';
import type { Joining } from './cluster/joining.js';
import { startFirstHub } from './node/first-hub.js';
import { chooseNetwork } from './node/network.js';
import type { HubContext } from './node/hub-context.js';
import type { HubNode, StartOptions } from './node/hub-node.js';

interface HubOptions extends StartOptions, Pick<HubContext, 'home' | 'settings' | 'log' | 'signal'> {
  joining?: Joining;
  onReady: (node: HubNode) => void;
}

/** Runs nats-server, the gateway and each team's reconciler until the signal is aborted. */
export async function runHub(options: HubOptions): Promise<void> {
  const { home, settings, log, joining, onlyPrepares, onReady } = options;
  const { signal, end } = new Scope([options.signal]);
  const stops: (() => unknown)[] = [];
  try {
    stops.push(await holdLock(home.lockFolder, `Another hub is already running on ${home.home}`));
    const network = await chooseNetwork(settings.hub, home.network.read());
    const atEnd: HubContext['atEnd'] = (stop) => stops.push(stop);
    const context = { home, network, settings, log, signal, atEnd, fail: end };
    if (joining && home.keys.read())
      throw new PostriderError(
        'wrong_state',
        `${home.home} is a hub of its own. To join another, use a new home (POSTRIDER_HOME)`,
      );
    const isJoined = joining !== undefined || (home.joined.read() !== undefined && !home.keys.read());
    onReady(await (isJoined ? startJoinedHub(context, options, joining) : startFirstHub(context, options)));
    if (!onlyPrepares) await aborted(signal);
    signal.throwIfAborted();
  } catch (error) {
    if (error !== options.signal.reason) throw error;
  } finally {
    end();
    for (const stop of stops.reverse()) await stop();
  }
}
