import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;

/** An echo server with a thread for each connection. Usage: java Echo.java PORT */
public class Echo {
    static void serve(Socket client) {
        try (client) {
            client.setTcpNoDelay(true);
            client.getInputStream().transferTo(client.getOutputStream());
        } catch (IOException hungUp) {
            // The load ends by closing its connections.
        }
    }

    public static void main(String[] arguments) throws IOException {
        int port = Integer.parseInt(arguments[0]);
        var listener = new ServerSocket(port, 4096, InetAddress.getLoopbackAddress());
        for (;;) {
            Socket client = listener.accept();
            new Thread(() -> serve(client)).start();
        }
    }
}
