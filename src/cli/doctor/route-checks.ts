// Whether any route leads to the hub, and whether the hub at its end is the pinned one.
import { codeOf, messageOf } from '../../core/errors.js';
import { DAY, roughly, SECOND } from '../../core/text/duration.js';
import { RouteDial, secured } from '../../dialing/route-dial.js';
import type { Route } from '../../dialing/routes.js';
import { type Pin, tlsErrorIn, tlsOptionsFor } from '../../identity/pin.js';
import { Scope, within } from '../../platform/async/abort.js';
import { type CheckResult, fault, type Finding, ok, warning } from './finding.js';

const TIMEOUT_MS = 5 * SECOND;

async function tryRoute(route: Route): Promise<{ route: Route; name: string; why?: string }> {
  const dial = new RouteDial(route);
  const why = await within(new Scope([], TIMEOUT_MS), (signal) =>
    dial.reach(signal).then(
      () => undefined,
      (error: unknown) => dial.reasonFor(signal.aborted ? 'no answer' : (codeOf(error) ?? messageOf(error))),
    ),
  );
  return { route, name: dial.name, why };
}

export async function reach(port: string, routes: Route[]): Promise<{ open?: Route; finding: Finding }> {
  const tries = await Promise.all(routes.map(tryRoute));
  const open = tries.find(({ why }) => why === undefined);
  const faults = [...new Map(tries.map(({ name, why = '' }) => [name, `${name} (${why})`])).values()].join(
    ', ',
  );
  const fix = `Start "postrider hub", and open its gRPC port. If its address has changed, ${port === 'gRPC' ? 'set POSTRIDER_ADDRESS, or ' : ''}join again`;
  const result = open
    ? ok(`The hub's ${port} port answers at ${open.name}`)
    : fault(`Cannot reach the hub's ${port} port at ${faults}`, fix);
  return { open: open?.route, finding: { check: 'reachability', ...result } };
}

export function checkCertificate(route: Route, pin: Pin = { ca: [] }): Promise<CheckResult> {
  const dial = new RouteDial(route);
  return within(new Scope([], 2 * TIMEOUT_MS), async (signal) => {
    try {
      const socket = await secured(await dial.reach(signal), {
        ...tlsOptionsFor(pin),
        ALPNProtocols: ['h2'],
      });
      const { valid_from: from, valid_to: to } = socket.getPeerCertificate();
      const [leftMs, lifeMs] = [Date.parse(to) - Date.now(), Date.parse(to) - Date.parse(from)];
      const text = `The hub's certificate is the pinned one, and is good for ${roughly(leftMs)}`;
      if (leftMs > Math.min(14 * DAY, lifeMs / 10)) return ok(text);
      return warning(
        text,
        "If it is your own, renew the file of --tls-cert. If it is the hub's, its log says why it has not",
      );
    } catch (error) {
      if (!route.tls) return ok('None is needed on loopback');
      const fix =
        "Check both clocks, and that this is the hub's address. If its CA has changed, join again or get a new token";
      return fault(`Cannot trust ${route.address}: ${tlsErrorIn(messageOf(error)) ?? messageOf(error)}`, fix);
    }
  });
}
