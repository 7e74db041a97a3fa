import java.util.Map;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerExtensionsValidatorCallback;
import org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Broker plugins that make the demands of managed Kafka services. */
public class ManagedService {
    /** Allows few topic settings, and only large segments. */
    public static class TopicRules implements CreateTopicPolicy {
        public void validate(RequestMetadata request) {
            if (request.topic().startsWith("__")) return;
            request.configs().forEach((name, value) -> {
                boolean isAllowed = name.matches("cleanup.policy|max.message.bytes|retention.ms")
                    || name.equals("segment.bytes") && Long.parseLong(value) >= 50 << 20;
                if (!isAllowed) throw new PolicyViolationException(name + " may not be " + value);
            });
        }

        public void configure(Map<String, ?> settings) {}

        public void close() {}
    }

    /** Takes a token only with the SASL extension that names the cluster. */
    public static class Tokens extends OAuthBearerUnsecuredValidatorCallbackHandler {
        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            if (!(callbacks[0] instanceof OAuthBearerExtensionsValidatorCallback check)) {
                super.handle(callbacks);
            } else if (!"lkc-1".equals(check.inputExtensions().map().get("logicalCluster"))) {
                check.error("logicalCluster", "is required");
            }
        }
    }
}
