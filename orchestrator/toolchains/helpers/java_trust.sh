# Sourced before an install. Java ignores the usual variables for certificates and proxies.
if [ -n "${SSL_CERT_FILE:-}" ]; then
  cat >/tmp/Trust.java <<'JAVA'
import java.io.*;
import java.security.KeyStore;
import java.security.cert.*;

class Trust {
    public static void main(String[] paths) throws Exception {
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        InputStream bundle = new FileInputStream(paths[0]);
        for (Certificate each : CertificateFactory.getInstance("X.509").generateCertificates(bundle))
            store.setCertificateEntry("ca" + store.size(), each);
        store.store(new FileOutputStream(paths[1]), "changeit".toCharArray());
    }
}
JAVA
  (cd /tmp && javac Trust.java && java -cp . Trust "$SSL_CERT_FILE" trust.jks) &&
    JAVA_TOOL_OPTIONS="${JAVA_TOOL_OPTIONS:-} -Djavax.net.ssl.trustStore=/tmp/trust.jks"
fi
if [ -n "${https_proxy:-}" ]; then
  address=${https_proxy#*://} address=${address##*@} address=${address%/}
  for scheme in http https; do
    JAVA_TOOL_OPTIONS="${JAVA_TOOL_OPTIONS:-} -D$scheme.proxyHost=${address%:*} -D$scheme.proxyPort=${address##*:}"
  done
  MAVEN_OPTS="${MAVEN_OPTS:-} -Daether.connector.http.useSystemProperties=true"
fi
export JAVA_TOOL_OPTIONS MAVEN_OPTS
