import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.TreeSet;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryForever;
import org.apache.curator.x.discovery.ServiceDiscovery;
import org.apache.curator.x.discovery.ServiceDiscoveryBuilder;
import org.apache.curator.x.discovery.ServiceInstance;
import org.apache.curator.x.discovery.ServiceType;
import org.apache.curator.x.discovery.UriSpec;

/** Curator's ServiceDiscovery. A line is "list", or the type of an instance to register. */
public class Discovery {
    public static class Details {
        public String zone = "eu";

        @Override
        public String toString() {
            return zone;
        }
    }

    public static void main(String[] args) throws Exception {
        CuratorFramework client = CuratorFrameworkFactory.builder().connectString(args[0])
                .ensembleTracker(false).retryPolicy(new RetryForever(100)).build();
        client.start();
        client.blockUntilConnected();
        Thread.currentThread().setContextClassLoader(Details.class.getClassLoader());
        ServiceDiscovery<Object> discovery = ServiceDiscoveryBuilder.builder(Object.class).client(client).basePath("/d").build();
        discovery.start();
        System.out.println("ready");
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = in.readLine()) != null; ) {
            // Another server may have taken the test's last write.
            client.getZookeeperClient().getZooKeeper().sync("/", null, null);
            System.out.println(line.equals("list") ? list(discovery) : register(discovery, ServiceType.valueOf(line)));
        }
        System.exit(0);
    }

    static Object list(ServiceDiscovery<Object> discovery) throws Exception {
        TreeSet<String> found = new TreeSet<>();
        for (ServiceInstance<Object> i : discovery.queryForInstances("api")) {
            found.add(String.format("%s %s %s %d %s %s %s %s", i.getId(), i.getPort(), i.getSslPort(), i.getRegistrationTimeUTC(),
                    i.isEnabled(), i.getServiceType(), i.getPayload(), i.buildUriSpec()));
        }
        return found;
    }

    static Object register(ServiceDiscovery<Object> discovery, ServiceType type) throws Exception {
        String id = type == ServiceType.DYNAMIC ? "full" : "other-" + type;
        discovery.registerService(new ServiceInstance<>("api", id, "h", 80, 443, new Details(), 1234, type,
                new UriSpec("{scheme}://{address}:{port}/v1")));
        return "registered";
    }
}
