import { EventEmitter } from 'node:events';
import { DAY, MINUTE } from '../../core/text/duration.js';
import type { Logger } from '../../core/monitoring/logger.js';
import type { Authority } from '../../identity/nats-keys.js';
import type { Pin } from '../../identity/pin.js';
import { Loop } from '../../platform/async/loop.js';
import type { Service } from '../../platform/async/service.js';
import type { ServerCertificate } from '../../platform/net/tls-server.js';
import type { HubNetwork } from './network.js';
import { assertPinFits, readOperatorCertificate } from './operator-certificate.js';

const WARN_WITHIN_MS = 14 * DAY;

interface CertificateOptions {
  authority: Authority;
  network: HubNetwork;
  /** What clients expect. A certificate that does not fit it is never shown. */
  pin: Pin;
  lifeMs: number;
  log: Logger;
}

/**
 * Issues this process a certificate from the hub's own CA, and renews it when half its life is over.
 * It also reloads the operator's certificate whenever those files change.
 */
export class Certificates extends EventEmitter<{ renewed: [] }> implements ServerCertificate, Service {
  /** From the hub's own CA. Hubs show it to each other. */
  ownPem = '';
  readonly #options: CertificateOptions;
  readonly #loop: Loop;
  #operatorPem: string | undefined;
  #renewAtMs = 0;
  #warnAtMs = 0;

  constructor(options: CertificateOptions) {
    super();
    this.#options = options;
    const everyMs = Math.min(options.lifeMs / 10, MINUTE);
    this.#loop = new Loop({
      job: 'renew the certificate',
      log: options.log,
      run: () => this.#check(),
      everyMs,
    });
  }

  get pem(): string {
    return this.#operatorPem ?? this.ownPem;
  }

  async start(): Promise<void> {
    await this.#check();
    if (this.#operatorPem === undefined) await assertPinFits(this.ownPem, this.#options.pin);
    this.#loop.wake();
  }

  stop(): Promise<void> {
    return this.#loop.stop();
  }

  async #check(): Promise<void> {
    const { authority, network, pin, lifeMs, log } = this.#options;
    // By the wall clock, which is what clients go by, and which runs on while this machine sleeps.
    if (Date.now() >= this.#renewAtMs) {
      const { issue } = await import('../../identity/authority.js');
      this.ownPem = await issue(authority, network.hosts, lifeMs);
      this.#renewAtMs = Date.now() + lifeMs / 2;
      this.emit('renewed');
    }
    const given = readOperatorCertificate(network);
    if (!given) return;
    if (given.pem !== this.#operatorPem) {
      await assertPinFits(given.pem, pin);
      this.#operatorPem = given.pem;
      this.emit('renewed');
    }
    if (Date.parse(given.leaf.validTo) - Date.now() >= WARN_WITHIN_MS) {
      log.problems.delete(this);
      return;
    }
    log.problems.set(this, {
      code: 'certificate_expiring',
      subject: network.record.tlsCert ?? '',
      text: `The hub's certificate ends on ${given.leaf.validTo}, and nobody can connect after that`,
      fix: 'Replace the files of --tls-cert and --tls-key. The hub takes them up by itself',
    });
    if (Date.now() >= this.#warnAtMs) {
      this.#warnAtMs = Date.now() + DAY;
      log.warn(
        { file: network.record.tlsCert, expires: given.leaf.validTo },
        'The certificate expires soon: replace its files',
      );
    }
  }
}
