import { accountWithout } from '../../broker/server/accounts.js';
import type { Administration } from '../../gateway/admin/admin-service.js';
import type { AdministrationOptions } from './administration.js';
import { revocableNamed, revoke } from './revocation-rules.js';

/** One write records the roster's change and the account that shuts the host out, so every later push carries it. */
export function revoker({
  identity,
  registry,
  stewards: reconcilers,
  log,
}: Pick<AdministrationOptions, 'identity' | 'registry' | 'stewards' | 'log'>): Administration['revoke'] {
  return async (team, revoking) => {
    revocableNamed(registry.get(team), revoking);
    const reconciler = reconcilers.of(team);
    await reconciler.link.sessionSoon();
    const revoked = await registry.change(team, async (draft) => {
      const before = draft.hosts;
      const outcome = revoke(draft, revoking);
      const gone = before.find((host) => !draft.hosts.includes(host));
      if (gone) draft.account = await accountWithout(identity.keys.operator, draft.account, gone.natsKey);
      return outcome;
    });
    if (revoked.type === 'host') await reconciler.publishAccount();
    await reconciler.publishRoster();
    log.info({ team, [revoked.type]: revoking.name, agents: revoked.agents }, `Revoked a ${revoked.type}`);
    return revoked;
  };
}
